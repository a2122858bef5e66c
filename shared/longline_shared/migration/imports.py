"""Classes of Scrapy Cluster and scrapy-redis, which are not imitated, and what replaces each."""

import contextlib
import traceback
from collections.abc import Iterator

from longline_shared.errors import LonglineError

_SPIDER = "subclass scrapy.Spider or CrawlSpider"
_SCHEDULER = 'remove it, and run `longline crawler` or set ADDONS = {"longline.Addon": 0}'
_BUILT_IN = "remove it: that is built in"
_PLUGIN = "subclass longline.Action, and name the file in PLUGINS"

# A user's own project is often a copy of Scrapy Cluster's, and so is named `crawling` too. That is
# why each of its parts is listed.
REPLACEMENTS = {
    "scrapy_redis": "remove it; for a Redis client of your own, use redis.from_url",
    "scrapy_redis.spiders": f"{_SPIDER}; `redis_key` is still read",
    "scrapy_redis.scheduler": _SCHEDULER,
    "scrapy_redis.dupefilter": "remove it: requests are deduplicated across the cluster",
    "scrapy_redis.pipelines": 'remove it, and set RESULT_SINK = "redis" or an empty KAFKA_HOSTS',
    "scrapy_redis.queue": "use QUEUE_ORDER: priority, fifo or lifo",
    "scrapy_redis.stats": "remove it, and send a `stats` command",
    "scutils": "use Python's logging, or a Redis or Kafka client of your own",
    "scrapy.conf": "use self.settings or crawler.settings",
    "crawling.spiders.redis_spider": _SPIDER,
    "crawling.spiders.link_spider": "run `longline crawler`, whose default spider is `link`",
    "crawling.spiders.wandering_spider": "run `longline crawler --spider wandering`",
    "crawling.spiders.lxmlhtml": "use scrapy.linkextractors.LinkExtractor",
    "crawling.items.RawResponseItem": "yield a dict or any other item",
    "crawling.distributed_scheduler": _SCHEDULER,
    "crawling.pipelines.KafkaPipeline": "remove it: every item is published",
    "crawling.pipelines.LoggingBeforePipeline": _BUILT_IN,
    "crawling.meta_passthrough_middleware": "remove it: every response has the crawl's meta",
    "crawling.redis_stats_middleware": _BUILT_IN,
    "crawling.log_retry_middleware": _BUILT_IN,
    "crawling.redis_retry_middleware": "remove it, and the line that turns RetryMiddleware off",
    "crawling.custom_cookies": "remove it, and the line that turns CookiesMiddleware off",
    "plugins.base_handler": _PLUGIN,
    "plugins.base_monitor": _PLUGIN,
    "plugins.kafka_base_monitor": _PLUGIN,
}


def replacement_for(path: str) -> str | None:
    known = [old for old in REPLACEMENTS if f"{path}.".startswith(f"{old}.")]
    return REPLACEMENTS[max(known, key=len)] if known else None


def advice_for(error: BaseException) -> str:
    """A line for each old module or class that a failed import may have been after.

    The error names only the first part of a path that is missing, so all below that are listed.
    """
    if not isinstance(error, ImportError):
        return ""
    is_missing = isinstance(error, ModuleNotFoundError)
    return "".join(
        f"\nLongline does not have {old}: {advice}."
        for old, advice in REPLACEMENTS.items()
        if f"{old}.".startswith(f"{error.name}.")
        and (is_missing or repr(old.rpartition(".")[2]) in str(error))
    )


@contextlib.contextmanager
def explaining_old_imports() -> Iterator[None]:
    """Turn a failed import of one of those into a LonglineError that gives the replacement."""
    try:
        yield
    except ImportError as error:
        if not (advice := advice_for(error)):
            raise
        frames = traceback.extract_tb(error.__traceback__)
        place = [frame for frame in frames if "importlib" not in frame.filename][-1]
        raise LonglineError(f"{place.filename}, line {place.lineno}: {error}{advice}") from None
