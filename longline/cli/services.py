"""The subcommands that run one of the cluster's services."""

from typing import Annotated

import typer

from longline.cli.options import (
    AllSpiders,
    Overrides,
    SpiderArguments,
    SpiderNames,
    pairs,
    settings_from,
    spiders_from,
)


def kafka_monitor(overrides: Overrides = None) -> None:
    """Validate commands from Kafka and apply them to the frontier."""
    from longline_kafka_monitor.service import run_kafka_monitor
    from longline_shared.service.process import serve

    serve("kafka-monitor", settings_from(overrides), run_kafka_monitor)


def redis_monitor(overrides: Overrides = None) -> None:
    """Answer actions, recover leases, and announce finished crawls."""
    from longline_redis_monitor.service import run_redis_monitor
    from longline_shared.service.process import serve

    serve("redis-monitor", settings_from(overrides), run_redis_monitor)


def rest(overrides: Overrides = None) -> None:
    """Serve the REST API and the dashboard."""
    from longline.rest.service import run_rest
    from longline_shared.service.process import serve

    serve("rest", settings_from(overrides), run_rest, connect=False)


def crawler(
    spider: SpiderNames = None,
    all_spiders: AllSpiders = False,
    arguments: SpiderArguments = None,
    workers: Annotated[int, typer.Option(min=1, help="Worker processes; one uses one core.")] = 1,
    overrides: Overrides = None,
) -> None:
    """Fetch requests from the frontier and publish the results."""
    given, settings = pairs(arguments, "-a"), pairs(overrides, "-s")
    spiders = spiders_from(spider, all_spiders)
    if workers > 1:
        from longline.local.processes.group import run_workers

        raise typer.Exit(run_workers(workers, spiders, given, settings))
    from longline_crawler.service import run_crawler

    raise typer.Exit(0 if run_crawler(spiders, given, settings) else 1)
