"""The shape and the limits of a command, and of the crawl command in particular."""

import math
import re
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import from_json, to_json
from typing_extensions import TypedDict

from longline_shared.patterns import compile_pattern
from longline_shared.protocol.timing import Timing, checked_timing
from longline_shared.urls import parse_host, parse_seed

MAX_COMMAND_BYTES = 1_000_000
MAX_URLS = 50_000
MAX_ATTRS_BYTES = 65_536
MAX_NESTING = 32
MAX_PATTERNS = 100
MAX_PATTERN_LENGTH = 2_000
MAX_BODY_BYTES = 262_144
MAX_WEBHOOK_LENGTH = 2_000
MAX_WEBHOOKS = 10
"""A run keeps those that it was given last."""
MAX_LOGIN_BYTES = 10_000_000
"""Each distinct `user:password` among a command's URLs is stored with a copy of its options."""

BUILT_IN_SPIDERS = ("link", "wandering")

_SCRAPYS_OWN = frozenset(
    {"self", "cls", "name", "crawler", "settings", "custom_settings", "logger"}
    | {"download_delay", "download_maxsize", "download_timeout", "download_warnsize", "user_agent"}
    | {"max_concurrent_requests", "is_built_in", "longline_components", "redis_key"}
)
_CONDITIONS = frozenset({"if-none-match", "if-modified-since", "range"})
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def _checked_pattern(pattern: str) -> str:
    compile_pattern(pattern)
    return pattern


def _checked_header_value(value: str) -> str:
    if _CONTROL.search(value):
        raise ValueError("must not hold a line break or another control character")
    return value


def _checked_headers(headers: dict[str, str]) -> dict[str, str]:
    for name in headers:
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError(f"{name[:40]!r} is not a header name")
        if name.lower() in {"content-length", "transfer-encoding"}:
            raise ValueError(f"{name} follows from the body and cannot be set")
    return headers


def _checked_attrs(attrs: dict[str, Any]) -> dict[str, Any]:
    level: list[Any] = [attrs]
    for _ in range(MAX_NESTING):
        children = [
            c for node in level for c in (node.values() if isinstance(node, dict) else node)
        ]
        if any(isinstance(child, float) and not math.isfinite(child) for child in children):
            raise ValueError("holds a number too large for JSON")
        level = [child for child in children if isinstance(child, dict | list)]
        if not level:
            break
    else:
        raise ValueError(f"may be nested {MAX_NESTING} levels deep at most")
    if len(to_json(attrs)) > MAX_ATTRS_BYTES:
        raise ValueError(f"may take {MAX_ATTRS_BYTES:,} bytes at most")
    return attrs


def _checked_args(args: dict[str, str]) -> dict[str, str]:
    for name in args:
        if not name.isidentifier() or name.startswith("_"):
            raise ValueError(f"{name[:40]!r} is not a name for a spider's argument")
        if name in _SCRAPYS_OWN:
            raise ValueError(f"{name} is Scrapy's own or a setting, so no command sets it")
    if len(to_json(args)) > MAX_ATTRS_BYTES:
        raise ValueError(f"may take {MAX_ATTRS_BYTES:,} bytes at most")
    return args


def _checked_body(body: str) -> str:
    if len(body.encode()) > MAX_BODY_BYTES:
        raise ValueError(f"may take {MAX_BODY_BYTES:,} bytes at most")
    return body


def _checked_webhook(url: str) -> str:
    """The message never repeats the URL, which is a secret."""
    with suppress(ValueError):
        if re.match(r"(?i)https?://", url) and not re.search(r"[\x00-\x20\x7f]", url):
            parse_seed(url)
            return url
    raise ValueError("must be a valid URL that starts with http:// or https://, with no space")


AppId = Annotated[str, Field(min_length=3, max_length=40)]
ShortId = Annotated[str, Field(min_length=1, max_length=40)]
SpiderId = Annotated[str, Field(min_length=1, max_length=200)]
Patience = Annotated[float, Field(ge=0, le=1e9)]
Count = Annotated[int, Field(ge=0, le=10**12)]
Host = Annotated[str, Field(max_length=300), AfterValidator(parse_host)]
Pattern = Annotated[str, Field(max_length=MAX_PATTERN_LENGTH), AfterValidator(_checked_pattern)]
Patterns = Annotated[list[Pattern], Field(max_length=MAX_PATTERNS)]
HeaderValue = Annotated[str, Field(max_length=8_000), AfterValidator(_checked_header_value)]
UserAgent = Annotated[
    str, Field(min_length=3, max_length=1_000), AfterValidator(_checked_header_value)
]
Headers = Annotated[dict[str, HeaderValue], Field(max_length=100), AfterValidator(_checked_headers)]
WebhookUrl = Annotated[str, Field(max_length=MAX_WEBHOOK_LENGTH), AfterValidator(_checked_webhook)]
Format = Literal["body", "text", "markdown", "raw"]
Extension = Annotated[str, Field(max_length=20), AfterValidator(lambda e: e.lower().lstrip("."))]


class CrawlKey(NamedTuple):
    """The ids that together name a crawl."""

    appid: str
    crawlid: str
    spiderid: str


class Command(BaseModel):
    """What all commands share. Types are strict, and unknown keys are refused."""

    model_config = ConfigDict(strict=True, extra="forbid", defer_build=True)

    appid: AppId


class Options(Command):
    """The part of a crawl command that travels with each of its requests."""

    crawlid: ShortId
    spiderid: SpiderId = "link"
    priority: Annotated[int, Field(ge=1, le=100)] = 1
    maxdepth: Count | None = None
    scope: Literal["all", "domain", "host", "prefix"] = "all"
    order: Literal["breadth", "depth"] = "breadth"
    allowed_domains: Annotated[list[Host], Field(max_length=10_000)] | None = None
    allow_regex: Patterns | None = None
    deny_regex: Patterns | None = None
    deny_extensions: Annotated[list[Extension], Field(max_length=1_000)] | None = None
    sitemaps: bool = False
    formats: Annotated[list[Format], Field(min_length=1, max_length=10)] = ["body"]
    max_pages: Count | None = None
    domain_max_pages: Count | None = None
    expires: Annotated[int, Field(ge=-(10**11), le=10**11)] = 0
    dont_filter: bool = True
    dedupe_timeout: Annotated[float, Field(ge=0, le=1e9)] | None = None
    patience: Patience | None = None
    method: Annotated[str, Field(pattern=r"^[A-Za-z]{1,20}$"), AfterValidator(str.upper)] = "GET"
    headers: Headers | None = None
    body: Annotated[str, AfterValidator(_checked_body)] = ""
    useragent: UserAgent | None = None
    cookie: Annotated[HeaderValue, Field(min_length=3)] | None = None
    attrs: Annotated[dict[str, Any], AfterValidator(_checked_attrs)] | None = None
    args: Annotated[dict[str, str], AfterValidator(_checked_args)] | None = None
    """A command that has them is a job. One without URLs is given empty ones."""
    spread: bool = False
    track: bool = False

    @property
    def key(self) -> CrawlKey:
        return CrawlKey(self.appid, self.crawlid, self.spiderid)


class SeedRequest(TypedDict, total=False):
    """What an entry of a start URLs key adds to its request."""

    headers: dict[str, str]
    meta: dict[str, Any]


class StoredOptions(Options):
    """Options as the frontier keeps them."""

    seed_request: SeedRequest | None = None
    """No command has this: meta can name a proxy, which is for those who can write to Redis."""
    run: int | None = None
    """The number of a tracked or scheduled run."""
    memory: str | None = None
    epoch: int = 0
    """These two are those of a tracked `Run`."""

    @classmethod
    def decode(cls, text: bytes) -> Self:
        """They were validated on their way in. Raises ValueError or TypeError if damaged."""
        return cls.model_construct(**from_json(text))


class CrawlCommand(Options):
    """Seeds for a crawl. With a custom `spiderid` and no URL, it runs that spider's `start()`."""

    url: str | None = None
    urls: list[str] | None = None
    uuid: ShortId | None = None
    more: bool = False
    webhook: WebhookUrl | None = Field(None, repr=False)
    schedule: Annotated[Timing, BeforeValidator(checked_timing)] | None = None

    @model_validator(mode="after")
    def _has_something_to_crawl(self) -> Self:
        if self.url is None and self.urls is None and self.spiderid in BUILT_IN_SPIDERS:
            raise ValueError(f"url: the {self.spiderid} spider needs `url` or `urls`")
        if self.sitemaps and self.spiderid != "link":
            raise ValueError("sitemaps: only the link spider reads sitemaps")
        if self.spiderid in BUILT_IN_SPIDERS and self.args is not None:
            raise ValueError(f"args: the {self.spiderid} spider takes none")
        if set(self.formats) != {"body"} and self.spiderid not in BUILT_IN_SPIDERS:
            raise ValueError("formats: only the built-in spiders publish pages")
        if self.args is None and self.url is None and self.urls is None:
            self.args = {}
        return self

    @model_validator(mode="after")
    def _can_be_tracked(self) -> Self:
        if not self.track:
            return self
        if self.spiderid != "link":
            raise ValueError("track: only the link spider tracks pages")
        if self.method != "GET" or self.body:
            raise ValueError("track: only a GET without a body can be tracked")
        for name in self.headers or ():
            if name.lower() in _CONDITIONS:
                raise ValueError(f"headers: leave out {name}, which would hide pages from `track`")
        return self


def default_crawl(spider: str) -> dict[str, Any]:
    """The ids for work that came with none: from `longline crawl`, a Redis key or a signal."""
    return {"appid": "default", "crawlid": spider[:40], "spiderid": spider}


def is_topic_safe(appid: str) -> bool:
    """Whether an app can have topics of its own."""
    return appid != "firehose" and re.fullmatch(r"[A-Za-z0-9._-]+", appid) is not None
