"""Longline: a Kafka-driven crawl cluster for Scrapy.

Each public name is imported on first use, so that a program pays only for what it needs.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from longline.client.async_client import AsyncClient
    from longline.client.async_crawl import AsyncCrawl, Retried
    from longline.client.client import Client
    from longline.client.crawl import Crawl
    from longline.results.history import UnknownRun
    from longline_crawler.addon import Addon
    from longline_crawler.links.extractor import LinkExtractor
    from longline_shared.actions.base import Action, Cluster
    from longline_shared.errors import (
        LonglineError,
        Rejected,
        ResultsExpired,
        UnknownCrawl,
        Unreachable,
    )
    from longline_shared.protocol.messages import Failure, Finished, Info, Page
    from longline_shared.signals import crawl_finished
    from longline_shared.status.run_history import RunSummary

_HOMES = {
    "Action": "longline_shared.actions.base",
    "Addon": "longline_crawler.addon",
    "AsyncClient": "longline.client.async_client",
    "AsyncCrawl": "longline.client.async_crawl",
    "Client": "longline.client.client",
    "Cluster": "longline_shared.actions.base",
    "Crawl": "longline.client.crawl",
    "Failure": "longline_shared.protocol.messages",
    "Finished": "longline_shared.protocol.messages",
    "Info": "longline_shared.protocol.messages",
    "LinkExtractor": "longline_crawler.links.extractor",
    "LonglineError": "longline_shared.errors",
    "Page": "longline_shared.protocol.messages",
    "Rejected": "longline_shared.errors",
    "ResultsExpired": "longline_shared.errors",
    "Retried": "longline.client.async_crawl",
    "RunSummary": "longline_shared.status.run_history",
    "UnknownCrawl": "longline_shared.errors",
    "UnknownRun": "longline.results.history",
    "Unreachable": "longline_shared.errors",
    "crawl_finished": "longline_shared.signals",
}

__all__ = [
    "Action",
    "Addon",
    "AsyncClient",
    "AsyncCrawl",
    "Client",
    "Cluster",
    "Crawl",
    "Failure",
    "Finished",
    "Info",
    "LinkExtractor",
    "LonglineError",
    "Page",
    "Rejected",
    "ResultsExpired",
    "Retried",
    "RunSummary",
    "UnknownCrawl",
    "UnknownRun",
    "Unreachable",
    "crawl_finished",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'longline' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
