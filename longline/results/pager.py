"""Going through one stream of a crawl's results, from a cursor that any process can take up."""

import base64
import bisect
from collections.abc import Awaitable, Callable, Mapping

from longline.results.history import UnknownRun, require_one_spider
from longline.results.readers import ReaderPool, ResultBatch
from longline_shared.errors import LonglineError, Rejected, UnknownCrawl
from longline_shared.protocol.commands import Count, CrawlKey
from longline_shared.protocol.places import locate
from longline_shared.settings import Settings
from longline_shared.status.result_index import Window, WindowQuery

AskForWindow = Callable[[WindowQuery], Awaitable[Window]]


class ResultCursor(WindowQuery):
    """A window, and how far it has been read."""

    after: tuple[Count, Count] | None = None
    """The partition and the offset of the last place that has been read."""

    def encode(self) -> str:
        text = self.model_dump_json(exclude={"appid", "crawlid"}, exclude_none=True)
        return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")

    def resumed(self, text: str) -> "ResultCursor":
        """Raises Rejected unless `text` is a cursor of this stream, and of this `run` if any."""
        own = self.model_dump_json(include={"appid", "crawlid"}).encode()
        try:
            fields = base64.urlsafe_b64decode(text + "==")
            cursor = ResultCursor.model_validate_json(fields[:-1] + b"," + own[1:])
        except ValueError:
            cursor = None
        if not cursor or not cursor.run_id or cursor.stream != self.stream:
            raise Rejected("cursor: give the one that the last answer of this route had")
        if self.run not in (None, cursor.run):
            raise Rejected("run: the cursor is of another run")
        return cursor


def require_kafka(settings: Settings) -> None:
    if not settings.kafka_hosts:
        raise LonglineError("Without Kafka, results are in the Redis list of REDIS_ITEMS_KEY.")


def checked(window: Window, query: WindowQuery) -> Window:
    """Raises unless the query named one run of one crawl."""
    require_one_spider(window.spiderids)
    if query.run and not window.run_id:
        raise UnknownRun(query, query.run, window.latest)
    if not window.run_id:
        raise UnknownCrawl(query.appid, query.crawlid)
    return window


class Pager:
    """Gives each result once. Within a window they come by partition, so that Kafka reads on."""

    def __init__(
        self,
        cursor: ResultCursor,
        ask: AskForWindow,
        readers: ReaderPool,
        since: Mapping[int, int] | None = None,
    ) -> None:
        """`since` has, by partition, the offset of the first result that is wanted."""
        self.cursor, self._ask, self._readers, self._since = cursor, ask, readers, since or {}
        self.is_done = False
        """The crawl has finished, and all of its results have been given."""
        self.is_up_to_date = False
        """All that the crawl had a moment ago have been given."""
        self._window: Window | None = None
        self._places: list[int] = []
        self._has_earlier = False
        """The list reaches back before `since`, so what it lacks is not wanted."""

    async def window(self) -> Window:
        """The one that it is reading. From now on the cursor names exactly that window."""
        return self._window or await self._open_window()

    async def next(self, limit: int) -> ResultBatch:
        """Up to `limit` records: fewer if they are large, and none if there are none yet."""
        window, cursor, batch = await self.window(), self.cursor, ResultBatch()
        if self._places:
            key = CrawlKey(cursor.appid, cursor.crawlid, window.spiderids[0])
            batch, count = await self._readers.read(cursor.stream, key, self._places[:limit])
            cursor.after = locate(self._places[count - 1])
            del self._places[:count]
        self.is_up_to_date = not (self._places or window.has_more)
        self.is_done = self.is_up_to_date and window.is_over
        if not self._places:
            self._window, cursor.starts, cursor.stops, cursor.after = None, window.stops, None, None
            if not self._has_earlier:
                batch.expired += window.dropped + window.unlisted * self.is_done
        return batch

    async def _open_window(self) -> Window:
        cursor = self.cursor
        query = WindowQuery(**cursor.model_dump(exclude={"after"}))
        window = self._window = checked(await self._ask(query), query)
        cursor.run_id, cursor.run = window.run_id, window.run
        (cursor.spiderid,), cursor.stops = window.spiderids, window.stops
        places = self._places = sorted(filter(self._is_wanted, window.places), key=locate)
        self._has_earlier |= len(places) < len(window.places)
        if cursor.after:
            del places[: bisect.bisect(places, cursor.after, key=locate)]
        return window

    def _is_wanted(self, place: int) -> bool:
        partition, offset = locate(place)
        return offset >= self._since.get(partition, 0)
