"""The bound on a table's width, for items whose keys are data and never repeat."""

from collections.abc import Collection

from longline.writers.records import Fields

MAX_COLUMNS = 2_000
OTHERS = "_other_fields"


def fitted(fields: Fields, columns: Collection[str]) -> Fields:
    """With the keys that have no column, and no room for one, as one object under `OTHERS`."""
    if len(columns) + len(fields) <= MAX_COLUMNS:
        return fields
    new = [name for name in fields if name not in columns]
    if not (moved := new[max(0, MAX_COLUMNS - len(columns)) :]):
        return fields
    others = {name: fields.pop(name) for name in dict.fromkeys([*moved, OTHERS]) if name in fields}
    return fields | {OTHERS: others}
