"""A crawl's options as a worker uses them, and which links they let through."""

import copy
import time
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

from pydantic_core import from_json, to_json
from scrapy.linkextractors import IGNORED_EXTENSIONS

from longline_shared.patterns import any_matches, compile_pattern
from longline_shared.protocol.commands import StoredOptions
from longline_shared.urls import Url, host_of, resolve, site_of

_META_FIELDS = (
    *("appid", "crawlid", "priority", "domain_max_pages", "expires", "useragent", "cookie"),
    *("allowed_domains", "allow_regex", "deny_regex", "deny_extensions", "attrs"),
)
_IGNORED_EXTENSIONS = frozenset(extension.rpartition(".")[2] for extension in IGNORED_EXTENSIONS)
_SCOPE_OF: dict[str, Callable[[str], str]] = {"domain": site_of, "host": host_of}


class CrawlOptions:
    """A command's options, to which a seed's descendants add their lineage: `seed_url`, `anchor`.

    The anchor is where the seed landed. A request without one is a seed, or a seed's redirect.
    """

    def __init__(self, text: bytes) -> None:
        self.text, self.lineage = text, b""
        self.command = command = StoredOptions.decode(text)
        self.seed_url: str | None = None
        self.anchor: str | None = None
        self.has_secrets = bool(command.headers or command.cookie)
        self.has_formats = set(command.formats) != {"body"}
        """Its pages carry something other than their bodies."""
        self._last_origin = ""
        """One that is allowed. Most links have the same as the one before."""
        self._is_by_prefix = command.scope == "prefix"
        self._domains = frozenset(command.allowed_domains or ())
        given = command.deny_extensions
        self._extensions = None if given is None else frozenset(given)
        self._allow = list(map(compile_pattern, command.allow_regex or ()))
        self._deny = list(map(compile_pattern, command.deny_regex or ()))

    def with_lineage(self, seed_url: str, anchor: str | None = None) -> "CrawlOptions":
        return options_from(self.text, to_json([seed_url, anchor]))

    def meta(self) -> dict[str, Any]:
        """The crawl fields of `response.meta`, as a copy that a spider may change."""
        own = StoredOptions.decode(self.text)
        return {name: getattr(own, name) for name in _META_FIELDS} | {"maxdepth": own.maxdepth or 0}

    def dedupe_timeout(self, default: float) -> float:
        given = self.command.dedupe_timeout
        return default if given is None else given

    @cached_property
    def anchor_url(self) -> Url:
        return resolve(self.anchor or "")

    @cached_property
    def scope(self) -> str:
        """What the anchor comes to under the command's `scope`. A link must come to the same."""
        scope = self.command.scope
        if scope != "prefix":
            return "" if scope == "all" else _SCOPE_OF[scope](self.anchor_url.origin)
        origin, path = self.anchor_url
        return origin.partition("//")[2] + path[: path.partition("?")[0].rindex("/") + 1]

    def _allows_origin(self, origin: str) -> bool:
        if (scope_of := _SCOPE_OF.get(self.command.scope)) and scope_of(origin) != self.scope:
            return False
        host = host_of(origin) if self._domains else ""
        while host and host not in self._domains:
            host = host.partition(".")[2]
        return bool(host) or not self._domains

    def allows(self, url: Url, *, skip_media: bool, deadline: float | None = None) -> bool:
        """Whether a link is in scope and passes the filters. Needs an anchor.

        `skip_media` denies Scrapy's usual extensions unless the command has a list of its own.
        Raises TimeoutError if the patterns run past `deadline`, in the thread's CPU time.
        """
        origin, path = url
        if origin != self._last_origin:
            if not self._allows_origin(origin):
                return False
            self._last_origin = origin
        if self._is_by_prefix and not (origin.partition("//")[2] + path).startswith(self.scope):
            return False
        denied = self._extensions
        if denied is None and skip_media:
            denied = _IGNORED_EXTENSIONS
        if denied and "." in path and path.partition("?")[0].rpartition(".")[2].lower() in denied:
            return False
        allow, deny = self._allow, self._deny
        if not (allow or deny):
            return True
        text, deadline = str(url), deadline or time.thread_time() + 1
        return not any_matches(deny, text, deadline) and (
            not allow or any_matches(allow, text, deadline)
        )


@lru_cache(maxsize=1024)
def options_from(text: bytes, lineage: bytes = b"") -> CrawlOptions:
    if not lineage:
        return CrawlOptions(text)
    options = copy.copy(options_from(text, b""))
    options._last_origin = ""
    options.lineage, (options.seed_url, options.anchor) = lineage, from_json(lineage)
    return options
