"""A crawl's options as a worker uses them, and which links they let through."""

import time
from functools import cached_property, lru_cache
from typing import Any

from pydantic_core import from_json, to_json
from scrapy.linkextractors import IGNORED_EXTENSIONS

from shared.commands import Options
from shared.patterns import any_matches, compile_pattern
from shared.urls import Url, host_of, resolve, site_of

_DEFAULTS = {name: field.default for name, field in Options.model_fields.items()}
_META_FIELDS = (
    *("appid", "crawlid", "priority", "domain_max_pages", "expires", "useragent", "cookie"),
    *("allowed_domains", "allow_regex", "deny_regex", "deny_extensions", "attrs"),
)
_IGNORED_EXTENSIONS = frozenset(extension.rpartition(".")[2] for extension in IGNORED_EXTENSIONS)


class CrawlOptions:
    """A command's options, to which a seed's descendants add `seed_url` and `anchor`.

    The anchor is where the seed landed. A request without one is a seed, or a seed's redirect.
    """

    def __init__(self, text: bytes) -> None:
        self.text = text
        self._given: dict[str, Any] = from_json(text)
        self.values = _DEFAULTS | self._given
        self.seed_url: str | None = self.values.get("seed_url")
        self.anchor: str | None = self.values.get("anchor")
        self.has_secrets = bool(self.values["headers"] or self.values["cookie"])
        self._allow = list(map(compile_pattern, self.values["allow_regex"] or ()))
        self._deny = list(map(compile_pattern, self.values["deny_regex"] or ()))

    def with_values(self, **values: str) -> "CrawlOptions":
        return options_from(to_json(self._given | values))

    def meta(self) -> dict[str, Any]:
        """The crawl fields of `response.meta`, as a copy that a spider may change."""
        own = _DEFAULTS | from_json(self.text)
        return {name: own[name] for name in _META_FIELDS} | {"maxdepth": own["maxdepth"] or 0}

    def dedupe_timeout(self, default: float) -> float:
        given: float | None = self.values["dedupe_timeout"]
        return default if given is None else given

    @cached_property
    def anchor_url(self) -> Url:
        return resolve(self.anchor or "")

    @cached_property
    def _domains(self) -> tuple[str, ...]:
        return tuple(f".{host}" for host in self.values["allowed_domains"] or ())

    @cached_property
    def _extensions(self) -> frozenset[str] | None:
        given = self.values["deny_extensions"]
        return None if given is None else frozenset(given)

    def _in_scope(self, url: Url) -> bool:
        scope = self.values["scope"]
        if scope == "all":
            return True
        origin, path = self.anchor_url
        if scope == "domain":
            return site_of(url.origin) == site_of(origin)
        if scope == "host":
            return url.origin == origin or host_of(url.origin) == host_of(origin)
        folder = path[: path.partition("?")[0].rindex("/") + 1]
        same_server = url.origin.partition("//")[2] == origin.partition("//")[2]
        return same_server and url.path.startswith(folder)

    def allows(self, url: Url, *, skip_media: bool, deadline: float | None = None) -> bool:
        """Whether a link is in scope and passes the filters. Needs an anchor.

        `skip_media` denies Scrapy's usual extensions unless the command has a list of its own.
        Raises TimeoutError if the patterns run past `deadline`, in the thread's CPU time.
        """
        if not self._in_scope(url):
            return False
        if self._domains and not f".{host_of(url.origin)}".endswith(self._domains):
            return False
        denied = self._extensions
        if denied is None and skip_media:
            denied = _IGNORED_EXTENSIONS
        if denied and url.path.partition("?")[0].rpartition(".")[2].lower() in denied:
            return False
        allow, deny = self._allow, self._deny
        if not (allow or deny):
            return True
        text, deadline = str(url), deadline or time.thread_time() + 1
        return not any_matches(deny, text, deadline) and (
            not allow or any_matches(allow, text, deadline)
        )


@lru_cache(maxsize=1024)
def options_from(text: bytes) -> CrawlOptions:
    return CrawlOptions(text)
