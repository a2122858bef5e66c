"""URL rules: what a URL means, when two are the same, and whose site it is."""

import re
from functools import cache, lru_cache
from hashlib import blake2b
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

import ada_url

if TYPE_CHECKING:
    from tldextract import TLDExtract

MAX_URL_LENGTH = 16_384
MAX_ORIGIN_LENGTH = 270
"""A scheme, the longest name that DNS can hold, and a port."""
FINGERPRINT_SIZE = 10

_FINGERPRINTER = blake2b(digest_size=FINGERPRINT_SIZE)
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:(?!\d+(?:[/?#]|$))")
_START = r"https?://[a-z0-9.:-]{1,270}"
_PLAIN_START = re.compile(_START + "/")
_PLAIN_URL = re.compile(rf"({_START})?(/(?!/)[0-9A-Za-z_.~/+,;=&:@!$()*?%-]{{0,2000}})")
"""Most links. The standard leaves such a path as it is, unless it has dot segments."""
_LONG_HOST = re.compile(
    r"[\0- ]*+(?:[A-Za-z][A-Za-z0-9+.\t\n\r-]*+:|[/\\][\t\n\r]*+[/\\])[/\\\t\n\r]*+"
    r"(?:[^/\\?#@]*+@)*+[^/\\?#]{1000}"
)
"""No name, however it is escaped. Converting one to ASCII takes the square of its length."""
_ESCAPE = re.compile(r"%[0-9A-Fa-f]{2}")
# An escape of one of these means the same as the character itself, wherever it stands.
_PLAIN = frozenset("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~[]|^`{}")


class Url(NamedTuple):
    """An HTTP(S) URL as a browser would send it: no fragment and no credentials."""

    origin: str
    path: str
    """The path and the query."""

    def __str__(self) -> str:
        return self.origin + self.path


_new_tuple = tuple.__new__  # Twice as quick as the class's own.


def resolve(reference: str, base: str = "about:blank") -> Url:
    """Resolve by the WHATWG standard. Raises ValueError unless the result is an HTTP(S) URL."""
    if plain := _PLAIN_URL.fullmatch(reference):
        start, path = plain.groups()
        is_as_it_stands = "/." not in path and ("%" not in path or "/%2" not in path)
        if is_as_it_stands and (origin := _origin_of(start) if start else _origin_below(base)):
            return _new_tuple(Url, (origin, path))
    return _parsed(reference, base)


@lru_cache(maxsize=64)
def _origin_below(base: str) -> str | None:
    return _origin_of(base[: base.find("/", 8)]) if _PLAIN_START.match(base) else None


@lru_cache(maxsize=16_384)
def _origin_of(start: str) -> str | None:
    try:
        return _parsed(start, "about:blank").origin
    except ValueError:
        return None


def _parsed(reference: str, base: str) -> Url:
    if len(reference) > 1000 and _LONG_HOST.match(reference):
        raise ValueError("not a valid host name")
    is_base_bad = len(base) > 1000 and _LONG_HOST.match(base)
    href = ada_url.join_url("about:blank" if is_base_bad else base, reference)
    if not href.startswith(("http://", "https://")):
        raise ValueError("only http and https URLs can be crawled")
    start = href.index("/", 8)
    origin = href[:start]
    if "@" in origin:
        origin = origin[: origin.index("/") + 2] + origin.rpartition("@")[2]
    if len(href) > MAX_URL_LENGTH:
        raise ValueError(f"a URL may have {MAX_URL_LENGTH:,} characters at most")
    if len(origin) > MAX_ORIGIN_LENGTH or not _is_plausible(origin):
        raise ValueError("not a valid host name")
    return Url(origin, href[start:].partition("#")[0])


def parse_seed(text: str) -> tuple[Url, str | None]:
    """Read a URL as a person typed it. Returns it, and its `user:password` if it has one."""
    text = text.strip()
    if not text.startswith(("http://", "https://")) and not _SCHEME.match(text):
        if text.startswith("/") and not text.startswith("//"):
            raise ValueError("a URL needs a host")
        text = "http://" + text
    try:
        url = resolve(text)
    except ValueError as error:
        raise ValueError(str(error).replace("Invalid URL", "not a valid URL")) from None
    if "@" in text and ((parts := ada_url.URL(text)).username or parts.password):
        return url, unquote(f"{parts.username}:{parts.password}")
    return url, None


@lru_cache(maxsize=16_384)
def _is_plausible(origin: str) -> bool:
    """The URL standard allows hosts that no DNS name can be, such as `...` or `a.org,b.org`."""
    return re.fullmatch(r"\[.+\]|(?!-$)[\w-]+(\.[\w-]+)*", host_of(origin)) is not None


def _plain_escape(match: re.Match[str]) -> str:
    character = chr(int(match[0][1:], 16))
    return character if character in _PLAIN else match[0].upper()


def fingerprint(url: Url, method: str = "GET", body: bytes = b"") -> bytes:
    """The same for two requests exactly when the crawl treats them as one."""
    origin, path = url
    if "%" in path:
        path = _ESCAPE.sub(_plain_escape, path)
    if "?" in path:
        path, _, query = path.partition("?")
        if "&" in query:
            # A stable sort on the key alone: the order of one key's values can matter.
            query = "&".join(sorted(query.split("&"), key=lambda pair: pair.partition("=")[0]))
        if query:
            path = f"{path}?{query}"
    hasher = _FINGERPRINTER.copy()  # Quicker than setting one up.
    hasher.update(f"{method} {origin}{path} ".encode() + body)
    return hasher.digest()


def digest(data: bytes, size: int = FINGERPRINT_SIZE) -> bytes:
    return blake2b(data, digest_size=size).digest()


@lru_cache(maxsize=16_384)
def host_of(origin: str) -> str:
    authority = origin[origin.index("/") + 2 :]
    if authority.startswith("["):
        return authority[: authority.index("]") + 1]
    return authority.partition(":")[0].rstrip(".")


@cache
def _suffix_list() -> "TLDExtract":
    from tldextract import TLDExtract

    return TLDExtract(suffix_list_urls=(), cache_dir=None)


def registered_domain(host: str, *, private: bool = False) -> str:
    """The name that somebody registered, or the host itself if it has none.

    Under a suffix that the list does not know (`.test`, `.internal`), the last two labels count.
    """
    if host.startswith("[") or host.rpartition(".")[2].isdigit():
        return host
    parts = _suffix_list()(host, include_psl_private_domains=private)
    if not parts.suffix:
        return ".".join(host.split(".")[-2:])
    return parts.top_domain_under_public_suffix or host


@lru_cache(maxsize=16_384)
def domain_of(origin: str) -> str:
    """The unit of politeness: one registrant, whoever it rents subdomains to."""
    return registered_domain(host_of(origin))


@lru_cache(maxsize=16_384)
def site_of(origin: str) -> str:
    """The unit of scope and secrets: two owners under one hosting suffix are two sites."""
    return registered_domain(host_of(origin), private=True)


def parse_host(text: str) -> str:
    """A host as a person typed it, in the form that URLs give it. Raises ValueError."""
    return host_of(parse_seed(text.strip().removeprefix("."))[0].origin)
