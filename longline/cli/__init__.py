"""The `longline` command. Each subcommand imports what it needs only when it runs."""

import os
import sys

import typer

from longline.cli import control, crawl, doctor, dump, feed, services, status, up
from shared.errors import LonglineError

app = typer.Typer(
    help="A Kafka-driven crawl cluster for Scrapy that loses nothing and stays polite.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (crawl.crawl, up.up, feed.feed, dump.dump, status.status, doctor.doctor):
    app.command()(command)
control.add_control_commands(app)
for service in (
    services.kafka_monitor,
    services.redis_monitor,
    services.crawler,
    services.rest,
):
    app.command()(service)


def main() -> None:
    try:
        app(prog_name="longline")
    except LonglineError as error:
        sys.exit(f"Error: {error}")
    except BrokenPipeError:
        os._exit(1)
