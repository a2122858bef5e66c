"""Longline: a Kafka-driven crawl cluster for Scrapy.

Each public name is imported on first use, so that a program pays only for what it needs.
"""

import importlib
from typing import TYPE_CHECKING, Any

from longline.shadowing import refuse_shadowed_packages

if TYPE_CHECKING:
    from crawler.addon import Addon
    from longline.client.client import Client
    from longline.client.crawl import Crawl
    from longline.client.results import Failure, Finished, Info, Page, Unreachable
    from shared.actions import Action, Cluster
    from shared.errors import LonglineError
    from shared.parsing import Rejected
    from shared.signals import crawl_finished

_HOMES = {
    "Action": "shared.actions",
    "Addon": "crawler.addon",
    "Client": "longline.client.client",
    "Cluster": "shared.actions",
    "Crawl": "longline.client.crawl",
    "Failure": "longline.client.results",
    "Finished": "longline.client.results",
    "Info": "longline.client.results",
    "LonglineError": "shared.errors",
    "Page": "longline.client.results",
    "Rejected": "shared.parsing",
    "Unreachable": "longline.client.results",
    "crawl_finished": "shared.signals",
}

__all__ = [
    "Action",
    "Addon",
    "Client",
    "Cluster",
    "Crawl",
    "Failure",
    "Finished",
    "Info",
    "LonglineError",
    "Page",
    "Rejected",
    "Unreachable",
    "crawl_finished",
]

refuse_shadowed_packages()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'longline' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
