"""Scrapy's joining and escaping of URLs, with a shortcut for the plain ones that most links are."""

import re
from functools import lru_cache
from typing import Any, cast
from urllib.parse import urljoin

from scrapy.http import request
from scrapy.linkextractors import lxmlhtml
from w3lib.url import safe_url_string

_START = r"https?://[a-z0-9.-]{1,253}(?::\d{1,5})?/"
_PATH = r"(?:[\w~-][\w.~-]*+/?)*+(?:#[\w.-]++)?"
_plain_url = re.compile(f"({_START}){_PATH}", re.ASCII).fullmatch
_plain_path = re.compile(_PATH, re.ASCII).fullmatch


def start_of(url: str) -> str:
    """As much of a URL as settles its scheme, host and port."""
    return url[: url.find("/", 8) + 1] or url


def safe_url(url: str, encoding: str = "utf8") -> str:
    """`w3lib.url.safe_url_string`."""
    if type(url) is str and (plain := _plain_url(url)) and _is_safe(plain[1], encoding):
        return url
    return safe_url_string(url, encoding)


@lru_cache(maxsize=4096)
def _is_safe(start: str, encoding: str) -> bool:
    sample = f"{start}a#b"
    try:
        return safe_url_string(sample, encoding) == sample
    except ValueError:
        return False


def join_url(base: str, url: str) -> str:
    """`urllib.parse.urljoin`."""
    if _plain_url(url):
        return url
    if url and _plain_path(url) and (page := _plain_page(base)):
        return page + url if url[0] == "#" else page[: page.rfind("/") + 1] + url
    return urljoin(base, url)


@lru_cache(maxsize=16)
def _plain_page(base: str) -> str | None:
    return base.partition("#")[0] if _plain_url(base) else None


def use_url_shortcuts() -> None:
    """Have Scrapy's requests and its link extractor take them too."""
    cast(Any, request).safe_url_string = cast(Any, lxmlhtml).safe_url_string = safe_url
    cast(Any, lxmlhtml).urljoin = join_url
