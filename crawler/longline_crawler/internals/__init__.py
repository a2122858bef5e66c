"""Every use of Scrapy's private parts. `tests/contract/test_scrapy.py` guards them, and
`tests/acceptance/test_jobs.py` those of feeds and media."""

from scrapy.utils._compression import gunzip

from longline_crawler.internals.compression import ScheduledCompression, Unpack
from longline_crawler.internals.downloads import (
    TitledHeaders,
    build_response,
    handler_for,
    log_cookies,
    media_type_in,
    own_cookie_lines,
    pop_delay,
    use_bundled_suffix_list,
    why_ignored,
)
from longline_crawler.internals.encodings import tolerate_broken_meta_tags
from longline_crawler.internals.engine import Engine
from longline_crawler.internals.extraction import ExtractorSteps, has_tree
from longline_crawler.internals.feeds import SteeredFeeds
from longline_crawler.internals.media import divide_media_caches, watch_media_stores
from longline_crawler.internals.middlewares import DownloaderMiddlewares
from longline_crawler.internals.signals import (
    contain_handlers,
    disconnect_receivers,
    has_receivers,
    send_signal,
    signal_stops,
)
from longline_crawler.internals.urls import join_url, safe_url, use_url_shortcuts

__all__ = [
    "DownloaderMiddlewares",
    "Engine",
    "ExtractorSteps",
    "ScheduledCompression",
    "SteeredFeeds",
    "TitledHeaders",
    "Unpack",
    "build_response",
    "contain_handlers",
    "disconnect_receivers",
    "divide_media_caches",
    "gunzip",
    "handler_for",
    "has_receivers",
    "has_tree",
    "join_url",
    "log_cookies",
    "media_type_in",
    "own_cookie_lines",
    "pop_delay",
    "safe_url",
    "send_signal",
    "signal_stops",
    "tolerate_broken_meta_tags",
    "use_bundled_suffix_list",
    "use_url_shortcuts",
    "watch_media_stores",
    "why_ignored",
]
