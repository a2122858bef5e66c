"""CSV as a spreadsheet reads it, and Parquet as DuckDB does."""

import json
import re

import duckdb
import pytest

from longline.writers import columns, parquet_table, write_target
from tests.support.written import csv_rows, item, page

FORMULAS = ["=1+1", "+1", "-1+A1", "@SUM(A1)", "\tx", "\rx", " \n=1", "\0=1", "\uff1d1", "'=1"]


@pytest.fixture
def as_csv(tmp_path):
    def write(*records):
        assert write_target(str(tmp_path / "a.csv"), records) == len(records)
        return csv_rows(tmp_path / "a.csv")

    return write


@pytest.fixture
def as_parquet(tmp_path):
    """Gives each column's type and values."""

    def write(*records):
        path = str(tmp_path / "a.parquet")
        assert write_target(path, records) == len(records)
        with duckdb.connect(config={"threads": 1}) as database:
            table = database.read_parquet(path)
            rows = table.fetchall()
            named = enumerate(zip(table.columns, table.types, strict=True))
            return {name: (str(kind), [row[n] for row in rows]) for n, (name, kind) in named}

    return write


def test_csv_has_a_column_for_each_key_of_any_record(as_csv, tmp_path):
    first, second = as_csv(item(a='é "x",\r\ny', n=-5), item(b={"c": [1, None]}, n=2**70, t=True))

    assert list(first)[5:] == ["a", "n", "b", "t"]
    assert list(first.values())[5:] == ['é "x",\r\ny', "-5", "", ""]
    assert list(second.values())[5:] == ["", str(2**70), '{"c":[1,null]}', "true"]
    assert (tmp_path / "a.csv").read_bytes().startswith(b'\xef\xbb\xbf"record_id"')


def test_no_cell_or_heading_is_a_formula(as_csv):
    (row,) = as_csv(item({text: text for text in [*FORMULAS, "a=1", "'tis"]}))

    expected = [*(f"'{text}" for text in FORMULAS), "a=1", "'tis"]
    assert list(row)[5:] == list(row.values())[5:] == expected


@pytest.mark.parametrize("text", ["=" * 70_000, "😀" * 40_000, "a😀" * 30_000], ids=len)
def test_a_long_text_goes_on_in_further_columns_that_a_spreadsheet_can_hold(as_csv, text):
    short, long, own = as_csv(item(a="x"), item(a=text, b=1), item({"a#2": "own"}))

    pieces = [long["a"], long["a#2_"], *(long[name] for name in long if re.match("a#[3-9]", name))]
    assert "".join(piece.removeprefix("'") for piece in pieces) == text
    assert all(len(piece.encode("utf-16-le")) // 2 <= 32_767 for piece in pieces)
    assert not any(piece.startswith("=") for piece in pieces)
    assert (short["a#3"], long["b"], own["a#2"]) == ("", "1", "own")


def test_each_parquet_column_has_a_type_that_holds_all_of_its_values(as_parquet, monkeypatch):
    monkeypatch.setattr(parquet_table, "_GROUP_CELLS", 1)
    expected = {
        "text": ("VARCHAR", ["é", None]),
        "late": ("BOOLEAN", [None, True]),
        "whole": ("BIGINT", [1, -(2**63)]),
        "number": ("DOUBLE", [1, 2.5]),
        "wide": ("DECIMAL(38,0)", [1, 2**64]),
        "tags": ("VARCHAR[]", [[], ["a", None]]),
        "sizes": ("DOUBLE[]", [[1], [0.5]]),
        "huge": ("JSON", [1, 10**40]),
        "inexact": ("JSON", [2**53 + 1, 0.5]),
        "mixed": ("JSON", ["1", 1]),
        "flag": ("JSON", [True, 1]),
        "some": ("JSON", ["a", ["a"]]),
        "nested": ("JSON", [{}, [{"a": [2**70]}]]),
    }
    rows = [{k: v[n] for k, (_, v) in expected.items() if v[n] is not None} for n in (0, 1)]

    table = as_parquet(*map(item, rows))

    for name, (kind, values) in expected.items():
        found = list(map(json.loads, table[name][1])) if kind == "JSON" else table[name][1]
        assert (name, table[name][0], found) == (name, kind, values)


def test_pages_have_the_same_types_however_little_they_hold(as_parquet):
    bare = as_parquet(page(links=[], redirects=[], title=None))
    full = as_parquet(page(links=[{"url": "u"}], redirects=["u"], title="T", attrs={"a": 1}))

    assert [kind for kind, _ in bare.values()] == [kind for kind, _ in full.values()]


def test_odd_keys_and_no_records_can_be_read(as_parquet, as_csv):
    table = as_parquet(item({"": 1, "a.b": 2, "Name": 3, "name": 4}))

    assert [values for _, values in table.values()][5:] == [[1], [2], [3], [4]]
    assert (as_parquet(), as_csv()) == ({"record_id": ("VARCHAR", [])}, [])


def test_keys_past_the_last_column_are_kept_together(as_csv, as_parquet, monkeypatch):
    monkeypatch.setattr(columns, "MAX_COLUMNS", 7)
    records = item(a=1), item(b=2, c=3), item(a=4, d=5, _other_fields=6)
    others = ['{"c":3}', '{"d":5,"_other_fields":6}']

    assert [row["_other_fields"] for row in as_csv(*records)] == ["", *others]
    table = as_parquet(*records)
    assert (table["a"][1], table["_other_fields"][1]) == ([1, None, 4], [None, *others])
