"""Media pipelines: keeping each crawl's results apart, and hearing of files that are not stored."""

from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from typing import Any, NamedTuple, cast

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.pipelines.files import FSFilesStore
from scrapy.pipelines.media import MediaPipeline
from scrapy.utils.request import RequestFingerprinterProtocol
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure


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
    for pipeline in _media_pipelines(crawler):
        pipeline._fingerprinter = _Divided(pipeline._fingerprinter, division)
        if isinstance(store := getattr(pipeline, "store", None), FSFilesStore):
            cast(Any, store).created_directories = _Forgetful()


def watch_media_stores(crawler: Crawler, report: Callable[[str, BaseException], None]) -> None:
    """`report` gets the path of each file that a store fails to write. Scrapy only logs that."""

    def persist(write: Callable[..., Any], path: object, *rest: Any, **options: Any) -> Any:
        def note(failure: Failure) -> Failure:
            in_lease.run(report, str(path), cast(BaseException, failure.value))
            return failure

        in_lease = copy_context()
        try:
            result = write(path, *rest, **options)
        except Exception as error:
            report(str(path), error)
            raise
        return result.addErrback(note) if isinstance(result, Deferred) else result

    for pipeline in _media_pipelines(crawler):
        if (store := getattr(pipeline, "store", None)) and hasattr(store, "persist_file"):
            store.persist_file = partial(persist, store.persist_file)


def _media_pipelines(crawler: Crawler) -> list[MediaPipeline]:
    pipelines = getattr(crawler.engine.scraper.itemproc, "middlewares", ())
    return [pipeline for pipeline in pipelines if isinstance(pipeline, MediaPipeline)]
