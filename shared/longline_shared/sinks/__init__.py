"""Where records go. A sink confirms a record only once it is safely there."""

from longline_shared.service.process import ServiceProcess
from longline_shared.sinks.base import RecordTooLarge, Refused, Sink

__all__ = ["RecordTooLarge", "Refused", "Sink", "open_sink"]


async def open_sink(process: ServiceProcess, kind: str, *, linger: float = 0) -> Sink:
    """Waits until the sink can be written to. `linger` lets records gather into larger writes."""
    sink: Sink
    if kind == "kafka":
        from longline_shared.sinks.kafka import KafkaSink

        sink = KafkaSink(process, linger)
    elif kind == "redis":
        from longline_shared.sinks.redis import RedisSink

        sink = RedisSink(process, linger)
    else:
        from longline_shared.sinks.file import FileSink

        sink = FileSink(process, linger)
    await sink.open()
    return sink
