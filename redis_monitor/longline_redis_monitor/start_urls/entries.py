"""What one entry of a start URLs key means: a URL, or scrapy-redis's JSON form of a request."""

from typing import Any
from urllib.parse import urlencode

from pydantic_core import from_json, to_json

from longline_shared.errors import Rejected
from longline_shared.protocol.commands import MAX_COMMAND_BYTES, SeedRequest, default_crawl
from longline_shared.protocol.parsing import Seed, Seeds, parse_message, rejecting

_FORM = {"Content-Type": "application/x-www-form-urlencoded"}


@rejecting()
def parse_entry(spider: str, entry: bytes) -> Seeds:
    """A seed of the spider's default crawl. Raises Rejected."""
    if len(entry) > MAX_COMMAND_BYTES:
        raise Rejected(f"an entry may take {MAX_COMMAND_BYTES:,} bytes at most")
    try:
        text = entry.decode("utf-8-sig").strip()
    except UnicodeDecodeError as error:
        raise Rejected(f"the entry is not valid UTF-8 (at byte {error.start})") from None
    if not text.startswith("{"):
        return _seeds(spider, url=text)
    try:
        fields = from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise Rejected(f"the entry is not valid JSON ({error})") from None
    return _request(spider, {name: value for name, value in fields.items() if value is not None})


def _request(spider: str, fields: dict[str, Any]) -> Seeds:
    """Every key but these three is a form field: the body of a POST, and otherwise the query."""
    url, method, meta = fields.pop("url", None), fields.pop("method", "GET"), fields.pop("meta", {})
    if not isinstance(url, str):
        raise Rejected("url: a JSON entry needs a `url`, as a string")
    if not isinstance(meta, dict):
        raise Rejected("meta: must be an object")
    own: SeedRequest = {"meta": meta} if meta else {}
    body = ""
    if fields and str(method).upper() == "POST":
        body, own["headers"] = _encoded(fields), _FORM
    elif fields:
        url = f"{url.partition('#')[0].partition('?')[0]}?{_encoded(fields)}"
    command, (seed,) = _seeds(spider, url=url, method=method, body=body)
    options = to_json(from_json(seed.options) | {"seed_request": own}) if own else seed.options
    return Seeds(command, [Seed(seed.url, options)])


def _encoded(form: dict[str, Any]) -> str:
    pairs = []
    for name, given in form.items():
        for value in given if isinstance(given, list) else [given]:
            if isinstance(value, dict | list):
                raise Rejected(f"{name[:50]}: a form field is text, a number or a list of those")
            pairs.append((name, value if isinstance(value, str) else to_json(value)))
    return urlencode(pairs)


def _seeds(spider: str, **fields: Any) -> Seeds:
    seeds = parse_message(default_crawl(spider) | fields, {})
    assert isinstance(seeds, Seeds)
    return seeds
