"""`longline up`: the options of a cluster on one machine."""

from pathlib import Path
from typing import Annotated, Any

import typer

from longline.cli.options import (
    AllSpiders,
    Overrides,
    SpiderArguments,
    SpiderNames,
    pairs,
    spiders_from,
)


def _port(usual: int) -> Any:
    text = f"[default: {usual}, or a free one if that is taken]"
    return typer.Option(metavar="PORT", min=1, max=65_535, help=text)


def up(
    workers: Annotated[int, typer.Option(min=0, help="Worker processes; 0 leaves it to you.")] = 1,
    spider: SpiderNames = None,
    all_spiders: AllSpiders = False,
    arguments: SpiderArguments = None,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the queues and topics here.")
    ] = None,
    kafka_port: Annotated[int | None, _port(9092)] = None,
    redis_port: Annotated[int | None, _port(6379)] = None,
    rest_port: Annotated[int | None, _port(5343)] = None,
    overrides: Overrides = None,
) -> None:
    """Run Kafka, Redis and every service on this machine, until Ctrl-C."""
    from longline.local.up import Layout, run_cluster

    ports = {"kafka": kafka_port, "redis": redis_port, "rest": rest_port}
    spiders = spiders_from(spider, all_spiders)
    run_cluster(
        Layout(workers, spiders, pairs(arguments, "-a"), pairs(overrides, "-s"), state, ports)
    )
