"""From the bytes of a command to seeds or an action, or to the reason why not."""

import base64
import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from longline_shared.actions.base import Action, Actions
from longline_shared.errors import IDS, Rejected, describe_error
from longline_shared.protocol.commands import (
    MAX_COMMAND_BYTES,
    MAX_LOGIN_BYTES,
    MAX_URLS,
    Command,
    CrawlCommand,
    Options,
    is_topic_safe,
)
from longline_shared.settings import Settings, did_you_mean
from longline_shared.urls import Url, parse_seed

C = TypeVar("C", bound=Command)

_CRAWL_KEYS = frozenset({"url", "urls", "crawlid", "spiderid"})
_STORED = set(Options.model_fields)
_OPEN_STRING = rb'"(?:[^"\\]++|\\.)*+'
_TOKEN = re.compile(
    rb'"(%b)"\s*+:\s*+(%b")|%b"?|[][{}]' % ("|".join(IDS).encode(), _OPEN_STRING, _OPEN_STRING),
    re.DOTALL,
)
"""An id with its value, any other string, or a bracket."""
_DEPTH_CHANGE = dict(zip(b"[{]}", (1, 1, -1, -1), strict=True))
_MOST_SCANNED, _MOST_TOKENS = 20 * MAX_COMMAND_BYTES, MAX_COMMAND_BYTES


class Seed(NamedTuple):
    """One URL of a command."""

    url: Url | None
    """None stands for the spider's own `start()`."""
    options: bytes
    """The options as they are stored."""


class Seeds(NamedTuple):
    """A crawl command, parsed."""

    command: CrawlCommand
    """Its `url` and `urls` are placeholders: the seeds are below."""
    seeds: list[Seed]


def parse_command(data: bytes | None, actions: Actions) -> Seeds | Action:
    """Raises Rejected."""
    message = None
    try:
        with rejecting():
            message = parse_object(data)
            return parse_message(message, actions)
    except Rejected as error:
        raise Rejected(str(error), message or _readable_ids(data or b"")) from None


def _readable_ids(data: bytes) -> dict[str, str]:
    """The ids at the top level of a command that cannot be parsed as a whole."""
    ids, depth = dict[str, str](), 0
    for token in islice(_TOKEN.finditer(data, 0, _MOST_SCANNED), _MOST_TOKENS):
        if not token[1]:
            depth += _DEPTH_CHANGE.get(data[token.start()], 0)
            if ids and depth < 1:  # Any further ids are another object's.
                break
        elif depth == 1:
            with suppress(ValueError):
                ids[token[1].decode()] = from_json(token[2])
    return ids


def parse_object(data: bytes | None) -> dict[str, Any]:
    if not data or data.isspace():
        raise Rejected("the record is empty; a command is a JSON object")
    if len(data) > MAX_COMMAND_BYTES:
        raise Rejected(f"a command may take {MAX_COMMAND_BYTES:,} bytes at most")
    try:
        message = from_json(data.removeprefix(codecs.BOM_UTF8).decode(), allow_inf_nan=False)
    except UnicodeDecodeError as error:
        raise Rejected(f"the record is not valid UTF-8 (at byte {error.start})") from None
    except ValueError as error:
        raise Rejected(
            f"the record is not valid JSON ({error}); a command is a JSON object"
        ) from None
    if not isinstance(message, dict):
        raise Rejected("a command is a JSON object, and this is another kind of JSON value")
    return message


@contextmanager
def rejecting() -> Iterator[None]:
    """Make a Rejected of whatever input provokes: a plugin's `sys.exit` and a Rust panic too."""
    try:
        yield
    except (Rejected, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise Rejected(f"validation raised {describe_error(error)}") from None


def parse_message(message: dict[str, Any], actions: Actions) -> Seeds | Action:
    """Raises Rejected."""
    given = {key: value for key, value in message.items() if value is not None}
    name = given.get("action")
    if name is None:
        is_stats = "stats" in given or ("uuid" in given and _CRAWL_KEYS.isdisjoint(given))
        return _validate(actions["stats"], given) if is_stats else _parse_crawl(given)
    if not isinstance(name, str) or name not in actions:
        hint = did_you_mean(str(name)[:50], list(actions))
        raise Rejected(f"action: must be one of {', '.join(sorted(actions))}{hint}")
    return _validate(actions[name], given)


def _validate(model: type[C], given: dict[str, Any]) -> C:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        problems = error.errors(include_input=False)[:5]
        raise Rejected("; ".join(_describe(model, problem) for problem in problems)) from None


def _describe(model: type[Command], problem: Any) -> str:
    field = "".join(f"[{p}]" if isinstance(p, int) else f".{p[:50]}" for p in problem["loc"])[1:]
    if problem["type"] == "extra_forbidden":
        return f"{field}: unknown key{did_you_mean(field, list(model.model_fields))}"
    rule: str = problem["msg"].removeprefix("Value error, ")
    return f"{field}: {rule[0].lower()}{rule[1:]}" if field else rule


def _parse_crawl(given: dict[str, Any]) -> Seeds:
    url, urls = given.get("url"), given.get("urls")
    if url is not None:
        given["url"] = ""
    if urls is not None:
        given["urls"] = []
    command, options = _validate_options(to_json(given))
    if url is None and urls is None:
        return Seeds(command, [Seed(None, options)])
    if urls is not None and (not isinstance(urls, list) or len(urls) > MAX_URLS):
        raise Rejected(f"urls: must be a list of {MAX_URLS:,} URLs at most")
    by_login: dict[str | None, bytes] = {None: options}
    seeds = [] if url is None else [_parse_seed(command, by_login, url, None)]
    if urls:
        seeds += [_parse_seed(command, by_login, text, index) for index, text in enumerate(urls)]
    return Seeds(command, seeds)


@lru_cache(maxsize=64)
def _validate_options(text: bytes) -> tuple[CrawlCommand, bytes]:
    """Cached, because a stream of commands mostly differs in its URLs alone."""
    command = _validate(CrawlCommand, from_json(text))
    return command, stored_options(command)


def stored_options(command: CrawlCommand) -> bytes:
    return command.model_dump_json(include=_STORED, exclude_defaults=True).encode()


def _parse_seed(
    command: CrawlCommand, by_login: dict[str | None, bytes], text: Any, index: int | None
) -> Seed:
    try:
        if not isinstance(text, str):
            raise ValueError("input should be a valid string")
        url, credentials = parse_seed(text)
    except ValueError as error:
        raise Rejected(f"{'url' if index is None else f'urls[{index}]'}: {error}") from None
    if credentials is not None and credentials not in by_login:
        # As a header they reach the seed's site alone, and are masked in results.
        login = {"Authorization": "Basic " + base64.b64encode(credentials.encode()).decode()}
        headers = login | (command.headers or {})
        options = by_login[credentials] = stored_options(
            command.model_copy(update={"headers": headers})
        )
        if len(options) * (len(by_login) - 1) > MAX_LOGIN_BYTES:
            raise Rejected(
                f"urls: their logins, each stored with the command's options, may take "
                f"{MAX_LOGIN_BYTES:,} bytes at most"
            )
    return Seed(url, by_login[credentials])


def parse_for_intake(data: bytes | None, actions: Actions, settings: Settings) -> Seeds | Action:
    """Every check that a command must pass under these settings. Raises Rejected."""
    command = parse_command(data, actions)
    if settings.kafka_appid_topics:
        named = command.command if isinstance(command, Seeds) else command
        if not is_topic_safe(named.appid):
            raise Rejected(
                "appid: with KAFKA_APPID_TOPICS it is part of a topic's name, so it may hold "
                "only letters, digits, dots, dashes and underscores, and may not be `firehose`",
                named.model_dump(),
            )
    return command
