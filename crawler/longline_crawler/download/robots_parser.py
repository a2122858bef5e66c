"""What a robots.txt says to one crawler.

Protego matches the paths. The groups are chosen here, because Protego departs from RFC 9309 in
that: it lets `Long` bind `Longline`, misses `Longline/2`, and ends a group at a Crawl-delay.
"""

import codecs
import re
from collections.abc import Iterator

from protego import Protego
from scrapy.settings import BaseSettings

SIZE_LIMIT = 512 * 1024

_LINE = re.compile(r"\s*(user[ -]?agent|crawl[ -]delay|[a-z-]+)\s*[:\s]\s*(.*)", re.IGNORECASE)
_TOKEN = re.compile(r"[\w-]+|\*(?!\S)")
_WORD = re.compile(r"%[0-9A-Fa-f]{0,2}|([A-Za-z0-9_-]+)")
_RULES = ("allow", "disallow", "dissallow", "dissalow", "disalow", "diasllow", "disallaw")


def product_token(settings: BaseSettings) -> str:
    """The crawler's name in robots.txt: `Foo` in `Mozilla/5.0 (compatible; Foo/1)`."""
    agent = settings["ROBOTSTXT_USER_AGENT"] or settings["USER_AGENT"] or "Longline"
    found = re.search(r"compatible; *([\w-]+)", agent) or re.search(r"([\w-]+)", agent)
    return found[1] if found else "Longline"


def within_limit(body: bytes) -> bytes:
    """The whole lines that fit. Half of an Allow rule would allow too much."""
    if len(body) < SIZE_LIMIT:
        return body
    return body[: max(body.rfind(b"\n", 0, SIZE_LIMIT), body.rfind(b"\r", 0, SIZE_LIMIT), 0)]


def _records(body: bytes) -> Iterator[tuple[str, str]]:
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        body = body.decode("utf-16", "ignore").encode()
    for line in body.removeprefix(b"\xef\xbb\xbf").splitlines():
        if found := _LINE.match(line.decode(errors="replace").partition("#")[0]):
            yield found[1].lower().replace("-", "").replace(" ", ""), found[2].strip()


def sitemaps_in(body: bytes) -> list[str]:
    return [value for field, value in _records(body) if field in ("sitemap", "sitemaps") and value]


def _lines_for(body: bytes, agent: str) -> list[str]:
    """Those of the groups that name the agent, or if there are none, of the groups for `*`.

    Only a rule ends a group's list of agents. A Crawl-delay, which the standard does not know, is
    for the agents named just above it.
    """
    groups: dict[str, list[str]] = {}
    in_group: set[str] = set()
    just_named: set[str] = set()
    previous = ""
    for field, value in _records(body):
        if field == "useragent":
            if previous != field:
                just_named = set()
            if previous == "rule":
                in_group = set()
            if (token := _TOKEN.match(value)) and (name := token[0].lower()) in (agent, "*"):
                in_group.add(name)
                just_named.add(name)
                groups.setdefault(name, [])
            previous = field
        elif field == "crawldelay":
            for name in just_named:
                groups[name].append(f"crawl-delay: {value}")
            previous = "rule" if previous == "rule" else field
        elif field in _RULES:
            for name in in_group:
                groups[name].append(f"{field}: {value}")
            previous = "rule"
    return groups.get(agent, groups.get("*", []))


def _clues_in(lines: list[str]) -> set[str]:
    """For each Disallow rule, a word that any URL without escapes must have to match it."""
    rules = (line.partition(": ") for line in lines)
    paths = (path for field, _, path in rules if path and field not in ("allow", "crawl-delay"))
    return {max(_WORD.findall(path), key=len, default="") for path in paths}


class Rules:
    """The part of a robots.txt that binds one agent."""

    def __init__(self, body: bytes, agent: str) -> None:
        lines = _lines_for(body, agent.lower())
        self._paths = Protego.parse("\n".join(["user-agent: *", *lines]))
        self._clues = _clues_in(lines)
        self.crawl_delay = self._paths.crawl_delay("*") or 0
        self.sitemaps, self.size = sitemaps_in(body), len(body)

    def allow(self, url: str) -> bool:
        if "%" not in url and not any(map(url.__contains__, self._clues)):
            return True
        return self._paths.can_fetch(url, "*")
