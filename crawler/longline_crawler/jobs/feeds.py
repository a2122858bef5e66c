"""A job's feeds, which are whole however many workers have run it."""

import re
from typing import Any

from itemadapter import ItemAdapter
from pydantic_core import from_json, to_json
from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured

from longline_crawler import internals
from longline_crawler.failures import Unserialisable, describe
from longline_crawler.jobs.journal import Journal
from longline_crawler.requests.values import ValueCodec
from longline_crawler.worker.instance import Instance
from longline_crawler.worker.lease_state import current_lease, output_number

_ITEM, _ITEM_BY_FIELDS, _STORED, _STORING = range(4)
_BEFORE_EXTENSIONS = re.compile(r"(?<=[^/.])(?=(\.\w+)*$)")
_NOT_IN_A_NAME = re.compile(r"[/\\:%?#\x00-\x1f]|^\.")


def _as_one_name(text: str) -> str:
    """A command's text names no other folder or host."""
    return _NOT_IN_A_NAME.sub("_", text)


class JobFeeds(internals.SteeredFeeds):
    """Scrapy's feed exports. Each item goes to the journal too, and its lease waits for that.

    An instance that takes over exports the journal first, and no item twice.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._journal: Journal = vars(crawler)["longline_journal"]
        self._instance = Instance.of(crawler)
        self._exported: set[bytes] = set()
        self._stored: set[tuple[str, int]] = set()
        try:
            super().__init__(crawler)
        except NotConfigured:
            if crawler.settings["FEEDS"] or crawler.settings["FEED_URI"]:
                self._note("FEEDS is not valid; the worker's log says why")
            raise

    def _note(self, detail: str) -> None:
        self._journal.problems["feed_error", detail] = None

    async def open_spider(self, spider: Spider) -> None:  # type: ignore[override]
        super().open_spider(spider)
        self._values = ValueCodec(spider)
        for uri in self.feeds.keys() - {slot.uri_template for slot in self.slots}:
            self._note(f"{uri} has a placeholder that the spider lacks")
        if self._journal.seat.lacks_journal:
            self._note("Redis had no room for an earlier worker's items, so the feeds lack them")
        # A batch is full before the journal says that it was stored.
        self._stored = {(a, b) async for kind, a, b in self._journal.read() if kind == _STORED}
        async for kind, item_id, packed in self._journal.read():
            if kind in (_ITEM, _ITEM_BY_FIELDS):
                self._exported.add(item_id)
                try:
                    await super().item_scraped(self._item_in(kind, packed), spider)
                except Exception as error:
                    self._note(f"an earlier worker's item cannot be exported: {describe(error)}")

    async def item_scraped(self, item: Any, spider: Spider) -> None:
        state, number = current_lease.get(), output_number.get()
        state = None if state and state.is_over else state
        item_id = b"%b%d" % (state.id, number) if state else b""
        if state and (state.writes.is_abandoned or item_id in self._exported):
            return
        self._exported.add(item_id)
        try:
            written = self._journal.add(self._entry_for(item, item_id))
            if state:
                state.writes.journal_entry = written
            await super().item_scraped(item, spider)
        except Exception as error:
            detail = f"the item cannot be exported: {describe(error)}"
            self._instance.lease_in_hand().report("feed_error", detail, part=f"{number}_feed")
            raise

    def _entry_for(self, item: Any, item_id: bytes) -> tuple[int, bytes, bytes]:
        try:
            return _ITEM, item_id, self._values.pack(item)
        except Unserialisable:
            fields = {name: self._storable(value) for name, value in ItemAdapter(item).items()}
            return _ITEM_BY_FIELDS, item_id, self._values.pack([self._storable(type(item)), fields])

    def _storable(self, value: Any) -> Any:
        """The value itself, or else its JSON form."""
        try:
            self._values.pack(value)
        except Unserialisable:
            return from_json(to_json(value, fallback=str))
        return value

    def _item_in(self, kind: int, packed: bytes) -> Any:
        if kind == _ITEM:
            return self._values.unpack(packed)
        cls, fields = self._values.unpack(packed)
        if not isinstance(cls, type):
            self._note(f"an earlier worker's items of {cls} were exported as dicts")
            return fields
        return cls(fields) if issubclass(cls, dict) else cls(**fields)

    def uri_params(self) -> dict[str, Any]:
        assert self._instance.job
        seat, command = self._journal.seat, self._instance.job.options.command
        given = {"appid": command.appid, "crawlid": command.crawlid, **(command.args or {})}
        own = {name: getattr(self.crawler.spider, name, text) for name, text in given.items()}
        safe = {name: _as_one_name(text) for name, text in own.items() if isinstance(text, str)}
        return safe | {"worker": f"{seat.name}-{seat.number}"}

    def final_uri(self, uri: str, template: str) -> str:
        """A job's further instances keep clear of its first one's files."""
        number = self._journal.seat.number
        if number == "1" or "%(worker)" in template or uri.startswith(("stdout:", "/dev/")):
            return uri
        return _BEFORE_EXTENSIONS.sub(f"-{number}", uri, count=1)

    async def may_store(self, template: str, batch: int) -> bool:
        if self._journal.is_discarded or (template, batch) in self._stored:
            return False
        # Then the journal has the batch's items, and the seat is known to be this worker's.
        await self._journal.add((_STORING, template, batch))
        return not self._journal.is_discarded

    async def note_stored(self, template: str, batch: int, uri: str, *, has_failed: bool) -> None:
        if has_failed:
            self._note(f"{uri} was not written; the worker's log says why")
        else:
            await self._journal.add((_STORED, template, batch))
