"""From the options of `longline crawl` to fields of its command. No message repeats a secret."""

import re
from enum import StrEnum
from typing import Annotated, Any

import typer

from longline_shared.errors import LonglineError

_NO_DEPTH_LIMIT = 10**12
"""The largest `maxdepth` that a command may have."""
_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+)(?:;\s*|:\s*(\S.*))", re.ASCII | re.DOTALL)
_NOT_FIELDS = {
    **dict.fromkeys(("url", "urls"), "Give seeds as arguments, or with --from-file"),
    **dict.fromkeys(("action", "stats"), "Send an action with `longline feed`"),
    "spiderid": "Use --spider",
    "webhook": "A webhook needs a cluster: use `longline feed`",
}


class PageFormat(StrEnum):
    """What a page record can carry."""

    body = "body"
    text = "text"
    markdown = "markdown"
    raw = "raw"


Formats = Annotated[
    list[PageFormat] | None,
    typer.Option("--format", help="What each page carries. May be repeated [default: body]."),
]


def formats_field(formats: list[PageFormat] | None) -> dict[str, list[str]]:
    return {"formats": [each.value for each in dict.fromkeys(formats)]} if formats else {}


def depth_from(text: str) -> int:
    if text.lower() == "all":
        return _NO_DEPTH_LIMIT
    if not re.fullmatch(r"\+?\d{1,12}", text.strip()):
        raise typer.BadParameter(f"{text!r} is neither a number of hops, 0 or more, nor `all`.")
    return int(text)


def command_fields(
    flags: dict[str, Any], given: dict[str, Any], headers: list[str], cookies: list[str]
) -> dict[str, Any]:
    """The `flags` in their order, then any other field by name: a saved state knows the order.

    An option wins over the same field of `--fields`.
    """
    given = {k: v for k, v in given.items() if v is not None and k not in ("more", "uuid")}
    for name in sorted(given.keys() & _NOT_FIELDS):
        raise LonglineError(f"--fields cannot hold `{name}`. {_NOT_FIELDS[name]}.")
    if headers and isinstance(others := given.get("headers", {}), dict):
        merged = {name.title(): value for name, value in others.items()} | _headers(headers)
        given["headers"] = dict(sorted(merged.items()))
    if cookies:
        given["cookie"] = "; ".join(map(_cookie, cookies))
    unset = {name for name, value in flags.items() if value is None or value is False}
    return flags | {
        name: given[name] for name in sorted(given) if name in unset or name not in flags
    }


def _headers(options: list[str]) -> dict[str, str]:
    """As curl reads them: `Name: value`, `Name;` for an empty one, or `@FILE` with one a line."""
    headers: dict[str, str] = {}
    for place, text in (line for n, given in enumerate(options, 1) for line in _lines(n, given)):
        if not (match := _HEADER.fullmatch(_checked(text.strip(), place))):
            raise LonglineError(
                f"{place} is not a header. Write 'Name: value' in quotes, or 'Name;' for an empty "
                "value."
            )
        name, value = match[1].title(), match[2] or ""
        if name in headers:
            value = headers[name] + ("; " if name == "Cookie" else ", ") + value
        headers[name] = value
    return headers


def _lines(number: int, option: str) -> list[tuple[str, str]]:
    """Each with the words by which a message points at it."""
    if not option.startswith("@"):
        return [(f"-H number {number}", option)]
    from longline.inputs.files import read_lines
    from longline.inputs.lines import content_of, name_of

    file = option[1:]
    return [(f"{name_of(file)}, line {n}", t) for n, t in read_lines(file) if content_of(t)]


def _cookie(text: str) -> str:
    if not re.match(r"[^=;]+=", _checked(text, "--cookie")):
        raise LonglineError("--cookie takes 'name=value; other=value', and reads no cookie file.")
    return re.sub(r"(?i)^cookie:", "", text.strip()).strip("; ")


def _checked(text: str, place: str) -> str:
    if re.search("[\0-\x08\n-\x1f\x7f\ud800-\udfff]", text):
        raise LonglineError(f"{place} holds a control character, or bytes that are not UTF-8.")
    return text
