"""Records cut down for a list or a preview."""

import json

import pytest

from longline.results.shortening import shortened


def cut(record, size=1_000):
    return json.loads(shortened(json.dumps(record).encode(), size))


def test_small_fields_stay_whole_and_large_ones_share_the_rest():
    record = {"body": "b" * 9_000, "text": "t" * 5_000, "url": "u" * 300, "id": 2**70}

    short = cut(record)

    assert (short["url"], short["id"]) == (record["url"], 2**70)
    assert 300 < len(short["body"]) < 350
    assert 300 < len(short["text"]) < 350
    assert sorted(short["longline_cut"]) == ["body", "text"]


def test_a_record_that_fits_is_unchanged():
    assert cut({"body": "b" * 900}) == {"body": "b" * 900}


@pytest.mark.parametrize(
    "value",
    [
        [""] * 50_000,
        [{"a": ["x" * 50_000]}],
        dict.fromkeys(map(str, range(50_000))),
        {"k" * 50_000: 1},
    ],
    ids=["many members", "nested", "many keys", "a long key"],
)
def test_any_large_value_keeps_its_type_and_becomes_small(value):
    short = cut({"own": value})

    assert (type(short["own"]), short["longline_cut"]) == (type(value), ["own"])
    assert len(json.dumps(short)) < 2_000


def test_an_item_with_very_many_fields_becomes_small():
    short = cut({f"field{n}": n for n in range(50_000)})

    assert "field200" in short["longline_cut"]
    assert len(json.dumps(short)) < 10_000
