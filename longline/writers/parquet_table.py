"""Parquet, with a column for each key of any record, of a type that holds all of its values."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import to_json

from longline.writers.columns import fitted
from longline.writers.records import Fields, fields_of, is_page
from longline.writers.spools import DiskList

_GROUP_BYTES, _GROUP_CELLS = 8_000_000, 250_000
"""A row group, which is built in memory, ends at either. The bytes are those of its JSON."""
_JSON = pa.json_()
_TYPES = [
    ({"str"}, pa.string()),
    ({"bool"}, pa.bool_()),
    ({"int", "int64"}, pa.int64()),
    ({"int", "float"}, pa.float64()),
    ({"int", "int64", "int38"}, pa.decimal128(38)),
]
"""Each with the shapes of value that it holds exactly. The first that will do is taken."""


class _Outlet:
    """Lets the output be cut off: a ParquetWriter writes its footer even as it is collected."""

    closed = False

    def __init__(self, out: BinaryIO) -> None:
        self.out: BinaryIO | None = out

    def write(self, data: bytes) -> None:
        if self.out is not None:
            self.out.write(data)


def write_parquet(records: Iterable[bytes], out: BinaryIO) -> int:
    shapes: dict[str, set[str]] = {}
    with closing(DiskList()) as spool:
        for record in records:
            _learn(fields := fitted(whole := fields_of(record), shapes), shapes)
            spool.add(record if fields is whole else to_json(fields))
        types = {name: _type_for(found) for name, found in shapes.items()}
        schema = pa.schema(types or {"record_id": pa.string()})
        outlet = _Outlet(out)
        # The footer is held in memory, and statistics would put long texts into it.
        with pq.ParquetWriter(outlet, schema, compression="zstd", write_statistics=False) as file:
            try:
                for rows in _groups(spool, len(schema)):
                    columns = [_column(rows, field.name, field.type) for field in schema]
                    file.write_table(pa.table(columns, schema=schema))
            except BaseException:
                outlet.out = None
                raise
        return spool.count


def _learn(fields: Fields, shapes: dict[str, set[str]]) -> None:
    for name, value in fields.items():
        if (found := shapes.get(name)) is None:
            # So that all crawls' files agree, also where these are always null or empty.
            is_nested = name == "attrs" or (name == "links" and is_page(fields))
            found = shapes[name] = {"dict"} if is_nested else set()
        if value is None or "dict" in found:
            continue
        found.add(_shape(value))
        if isinstance(value, list):
            found.update(f"list of {_shape(each)}" for each in value if each is not None)


def _shape(value: Any) -> str:
    if type(value) is not int or abs(value) <= 2**53:
        return type(value).__name__
    return "int64" if -(2**63) <= value < 2**63 else "int38" if abs(value) < 10**38 else "huge"


def _type_for(shapes: set[str]) -> Any:
    for held, plain in _TYPES:
        if shapes <= held:
            return plain
        if shapes <= {"list", *(f"list of {shape}" for shape in held)}:
            return pa.list_(plain)
    return _JSON


def _groups(spool: DiskList, width: int) -> Iterator[list[Fields]]:
    """Each list is emptied when the next is asked for."""
    rows, size = list[Fields](), 0
    for record in spool:
        rows.append(fields_of(record))
        size += len(record)
        if size >= _GROUP_BYTES or len(rows) * width >= _GROUP_CELLS:
            yield rows
            rows.clear()
            size = 0
    if rows:
        yield rows


def _column(rows: list[Fields], name: str, of_type: Any) -> Any:
    values = [row.pop(name, None) for row in rows]
    if of_type == _JSON:
        values = [None if value is None else to_json(value) for value in values]
    return pa.array(values, of_type)
