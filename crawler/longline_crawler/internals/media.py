"""Keeping what a media pipeline remembers of one crawl from answering for another."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.pipelines.files import FSFilesStore
from scrapy.pipelines.media import MediaPipeline
from scrapy.utils.request import RequestFingerprinterProtocol


class _Divided(NamedTuple):
    """A request fingerprinter."""

    inner: RequestFingerprinterProtocol
    division: Callable[[], bytes]

    def fingerprint(self, request: Request) -> bytes:
        return self.inner.fingerprint(request) + self.division()


class _Forgetful(dict[Any, set[str]]):
    """In the place of the folders that a store has made, and would not make again."""

    def __missing__(self, key: object) -> set[str]:
        return set()


def divide_media_caches(crawler: Crawler, division: Callable[[], bytes]) -> None:
    """What a pipeline has fetched, or failed to, then answers only within its `division`."""
    for pipeline in getattr(crawler.engine.scraper.itemproc, "middlewares", ()):
        if isinstance(pipeline, MediaPipeline):
            pipeline._fingerprinter = _Divided(pipeline._fingerprinter, division)
            if isinstance(store := getattr(pipeline, "store", None), FSFilesStore):
                cast(Any, store).created_directories = _Forgetful()
