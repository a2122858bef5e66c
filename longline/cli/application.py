"""The subcommands, put together. Each imports what it needs only when it runs."""

import os
import sys
from typing import Annotated, cast

import typer

from longline.cli import (
    control,
    crawl,
    doctor,
    dump,
    export,
    feed,
    import_rules,
    retry,
    services,
    status,
    up,
)
from longline_shared.errors import LonglineError

# Typer exports this class only as a base, and its releases keep it in different modules.
_UsageError = cast(type[typer.BadParameter], typer.BadParameter.__base__)

app = typer.Typer(
    help="A Kafka-driven crawl cluster for Scrapy that loses nothing and stays polite.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"longline {version('longline')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


for command in (crawl.crawl, up.up, feed.feed, export.export, dump.dump):
    app.command()(command)
app.command()(status.status)
app.command()(doctor.doctor)
control.add_control_commands(app)
app.command()(retry.retry)
app.command()(import_rules.import_rules)
for service in (services.kafka_monitor, services.redis_monitor, services.crawler, services.rest):
    app.command()(service)


def run() -> None:
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="longline", standalone_mode=False))
    except _UsageError as error:
        print(f"Error: {error.format_message()}", file=sys.stderr)
        sys.exit(2)
    except LonglineError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os._exit(1)
    except OSError as error:
        sys.exit(f"Error: {error}")
