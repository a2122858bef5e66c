"""A crawl command as it may be shown: short, and without its secrets."""

from typing import Any

from pydantic_core import to_json

from longline_shared.protocol.masking import MASK, SECRET_NAME, is_standard_header
from longline_shared.protocol.parsing import Seeds
from longline_shared.service.logs import mask_credentials

MAX_DISPLAY_BYTES = 2_048
_MOST_URLS = 5
_LEFT_OUT = {"url", "urls", "uuid", "more"}


def for_display(parsed: Seeds) -> bytes:
    """A JSON object of the fields that are not at their defaults.

    `urls` has the first few seeds, without their logins, and `total_urls` counts all of them.
    `truncated` lists any fields that had to be cut short.
    """
    command, seeds = parsed
    shown = command.model_dump(exclude=_LEFT_OUT, exclude_defaults=True)
    for name in shown.keys() & {"cookie", "body", "webhook"}:
        shown[name] = MASK
    for name in command.headers or ():
        if SECRET_NAME.search(name) or not is_standard_header(name.title()):
            shown["headers"][name] = MASK
    for name in filter(SECRET_NAME.search, command.args or ()):
        shown["args"][name] = MASK
    if urls := [str(seed.url) for seed in seeds[:_MOST_URLS] if seed.url]:
        shown["urls"], shown["total_urls"] = urls, len(seeds)
    if b"@" in (text := to_json(shown)):
        text = to_json(shown := _without_logins(shown))
    return text if len(text) <= MAX_DISPLAY_BYTES else _cut_to_fit(shown)


def _without_logins(value: Any) -> Any:
    if isinstance(value, dict):
        return {mask_credentials(name): _without_logins(own) for name, own in value.items()}
    if isinstance(value, list):
        return list(map(_without_logins, value))
    return mask_credentials(value) if isinstance(value, str) else value


def _cut_to_fit(shown: dict[str, Any]) -> bytes:
    cut = set[str]()
    while len(text := to_json(shown | {"truncated": sorted(cut)})) > MAX_DISPLAY_BYTES:
        cut.add(largest := max(shown, key=lambda name: len(to_json(shown[name]))))
        shown[largest] = _halved(shown[largest])
    return text


def _halved(value: Any) -> Any:
    """An only member is cut itself, if it is a long text."""
    if isinstance(value, str):
        return value[: len(value) // 2]
    members = list(value.values() if isinstance(value, dict) else value)
    if len(members) == 1 and isinstance(members[0], str) and len(members[0]) > 40:
        kept = [_halved(members[0])]
    else:
        kept = members[: len(members) // 2]
    return dict(zip(value, kept, strict=False)) if isinstance(value, dict) else kept
