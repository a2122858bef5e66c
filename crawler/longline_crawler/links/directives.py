"""What a page's tags and headers tell a crawler: not to follow its links, or to go elsewhere."""

import re

from scrapy.http import Headers

_NOFOLLOW = re.compile(r"(?:^|[,;]|(?<![:\s])\s)\s*(?:nofollow|none)(?:$|[\s,;])", re.IGNORECASE)
_FOR_AGENT = re.compile(r"\s*(?!unavailable_after|max-)([\w-]+)\s*:(.*)", re.IGNORECASE)
_REFRESH = re.compile(
    r"""\s*([\d.]+)(?:\s*[;,]|\s)\s*(?:url\s*=\s*)?(?:'([^']*)|"([^"]*)|(.*))""", re.IGNORECASE
)

LONGEST_REFRESH = 10
"""Seconds. A page that waits longer is there to be read, and its refresh is not followed."""


def forbids_following(robots_tags: list[str], headers: Headers, agent: str) -> bool:
    for value in headers.getlist(b"X-Robots-Tag"):
        rules = value.decode("latin-1")
        if named := _FOR_AGENT.fullmatch(rules):
            rules = named[2] if named[1].lower() == agent.lower() else ""
        if _NOFOLLOW.search(rules):
            return True
    return any(map(_NOFOLLOW.search, robots_tags))


def refresh_target(headers: Headers) -> str | None:
    """Where a `Refresh` header sends a browser soon, as it is written."""
    value = headers.get(b"Refresh")
    if not value or not (match := _REFRESH.match(value.decode(errors="replace"))):
        return None
    seconds = match[1].partition(".")[0][:9]
    return (match[2] or match[3] or match[4]) if int(seconds or 0) <= LONGEST_REFRESH else None
