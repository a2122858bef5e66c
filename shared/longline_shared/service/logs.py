"""One way to log: a stable event name and its fields, as text or as JSON, on standard error."""

import logging
import re
import sys

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from longline_shared.settings import Settings

_CREDENTIALS = re.compile(r"(?<=://)[^/\s@:]*+:[^/\s]*@")


def mask_credentials(text: str) -> str:
    """Hide the `user:password` of any URL in the text."""
    return _CREDENTIALS.sub("***@", text)


def _masked(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    return {k: mask_credentials(v) if isinstance(v, str) else v for k, v in event.items()}


def configure_logging(settings: Settings, file: str | None = None) -> None:
    """Send Longline's and its libraries' logs through one handler."""
    enrich: list[Processor] = [
        structlog.stdlib.add_log_level,
        structlog.stdlib.add_logger_name,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        processors=[
            structlog.stdlib.filter_by_level,
            *enrich,
            structlog.stdlib.ProcessorFormatter.wrap_for_formatter,
        ],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    render: Processor = (
        structlog.processors.JSONRenderer()
        if settings.log_json
        else structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty() and not file,
            exception_formatter=structlog.dev.plain_traceback,
        )
    )
    handler = logging.FileHandler(file, encoding="utf-8") if file else logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=enrich,
            processors=[
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                _masked,
                render,
            ],
        )
    )
    handler.setLevel(settings.log_level)
    logging.basicConfig(handlers=[handler], level=settings.log_level, force=True)
    logging.captureWarnings(True)
    _quieten_libraries()


def log_through_stdlib() -> None:
    """For a process whose logging belongs to someone else, as under `scrapy crawl`."""
    if not structlog.is_configured():
        render = structlog.processors.LogfmtRenderer(key_order=["event"])
        structlog.configure(
            processors=[structlog.processors.format_exc_info, _masked, render],
            logger_factory=structlog.stdlib.LoggerFactory(),
        )
    _quieten_libraries()


def _quieten_libraries() -> None:
    """kafka-python logs every failed attempt, and whole pages at DEBUG."""
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
