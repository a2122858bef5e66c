"""Scrapy's feed exporter, made to ask where and whether each file is stored."""

import asyncio
import fcntl
import os
import shutil
from abc import ABC, abstractmethod
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.extensions import feedexport
from scrapy.statscollectors import DummyStatsCollector
from scrapy.utils.misc import load_object


class FileFeedStorage(feedexport.FileFeedStorage):
    """Writes the file when the feed is stored, as the remote storages do. Stats have its name."""

    def open(self, spider: Spider) -> IO[bytes]:
        (path := Path(self.path)).parent.mkdir(parents=True, exist_ok=True)
        beside = path.parent if path.is_file() or not path.exists() else None
        return TemporaryFile(dir=spider.settings["FEED_TEMPDIR"] or beside)

    async def store(self, file: IO[bytes]) -> None:  # type: ignore[override]
        await asyncio.to_thread(self._copy, file)

    def _copy(self, file: IO[bytes]) -> None:
        path = Path(self.path)
        with file, path.open("xb") if self.write_mode == "xb" else path.open("ab") as target:
            if is_file := path.is_file():
                fcntl.flock(target, fcntl.LOCK_EX)  # Another job may have the same.
            if is_file and self.write_mode == "wb":
                target.truncate(0)
            file.seek(0)
            shutil.copyfileobj(file, target)
            target.flush()
            if is_file:
                os.fsync(target.fileno())


class SteeredFeeds(feedexport.FeedExporter, ABC):
    """A feed's batch is named by the template of its URI and its number."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._one_at_a_time = asyncio.Lock()
        for scheme, storage in self.storages.items():
            if storage is feedexport.FileFeedStorage:
                self.storages[scheme] = FileFeedStorage

    @abstractmethod
    def uri_params(self) -> dict[str, Any]: ...

    @abstractmethod
    def final_uri(self, uri: str, template: str) -> str: ...

    @abstractmethod
    async def may_store(self, template: str, batch: int) -> bool: ...

    @abstractmethod
    async def note_stored(
        self, template: str, batch: int, uri: str, *, has_failed: bool
    ) -> None: ...

    def _get_uri_params(self, spider: Spider, uri_params_function: Any, slot: Any = None) -> Any:
        def with_own(params: dict[str, Any], spider: Spider) -> dict[str, Any]:
            params = params | self.uri_params()
            changed = uri_params_function and load_object(uri_params_function)(params, spider)
            return changed or params

        return super()._get_uri_params(spider, with_own, slot)

    def _start_new_batch(
        self, batch_id: int, uri: str, feed_options: Any, spider: Spider, uri_template: str
    ) -> feedexport.FeedSlot:
        uri = self.final_uri(uri, uri_template)
        return super()._start_new_batch(batch_id, uri, feed_options, spider, uri_template)

    async def _close_slot(self, slot: feedexport.FeedSlot, spider: Spider) -> None:
        """Scrapy only logs and counts a failure to store."""
        stats, counter = (
            self.crawler.stats,
            f"feedexport/success_count/{type(slot.storage).__name__}",
        )
        is_wanted = slot.itemcount or (slot.store_empty and slot.batch_id == 1)
        async with self._one_at_a_time:
            if not is_wanted or not await self.may_store(slot.uri_template, slot.batch_id):
                return
            before = stats.get_value(counter)
            try:
                await super()._close_slot(slot, spider)
            except Exception:
                feedexport.logger.exception("Error storing %s", slot.uri)
            has_failed = (
                stats.get_value(counter) == before and type(stats) is not DummyStatsCollector
            )
            await self.note_stored(
                slot.uri_template, slot.batch_id, slot.uri, has_failed=has_failed
            )
