"""A record cut down for a list or a preview, whatever its fields."""

from itertools import islice
from typing import Any

from pydantic_core import to_json

from longline.transport.base import object_in

CUT_FIELDS = "longline_cut"
"""The key that names the fields that were cut or left out."""

_MOST_FIELDS, _LONGEST_NAME = 200, 200


def shortened(value: bytes, size: int) -> bytes:
    """About `size` characters. Small fields stay whole, and the others share what is left."""
    if len(value) <= size:
        return value
    whole = object_in(value)
    record = {name[:_LONGEST_NAME]: own for name, own in islice(whole.items(), _MOST_FIELDS)}
    sizes = {name: len(to_json(own)) for name, own in record.items()}
    cut = [name[:_LONGEST_NAME] for name in islice(whole, _MOST_FIELDS, 2 * _MOST_FIELDS)]
    for done, name in enumerate(sorted(sizes, key=sizes.__getitem__)):
        share = size // (len(sizes) - done)
        if sizes[name] > share and (start := _start_of(record[name], share)) != record[name]:
            record[name] = start
            cut.append(name)
        size -= min(sizes[name], share)
    return to_json(record | {CUT_FIELDS: cut}, inf_nan_mode="null")


def _start_of(value: Any, room: int) -> Any:
    if isinstance(value, str):
        return value[:room]
    if not isinstance(value, list | dict):
        return value
    kept = {}
    for key, member in value.items() if isinstance(value, dict) else enumerate(value):
        if (room := room - len(str(key))) <= 0:
            break
        kept[key] = _start_of(member, room)
        room -= len(to_json(kept[key]))
    return kept if isinstance(value, dict) else list(kept.values())
