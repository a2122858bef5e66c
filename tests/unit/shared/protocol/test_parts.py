"""The head that stands for a record which travelled in parts."""

import base64
import json

import pytest

from longline_shared.protocol.parts import Parts, head_of, parts_of

PARTS = Parts(topic="demo.parts", partition=1, offsets=[4, 6], size=9, sha256="0" * 64)
IDS = {"record_id": "r", "appid": "a", "crawlid": "c", "spiderid": "s"}
LINKS = [{"url": f"http://a.test/{n}", "text": ""} for n in range(2_000)]


def head(limit, **fields):
    value = head_of(json.dumps(IDS | fields).encode(), PARTS, limit)
    assert len(value) <= limit
    message = json.loads(value)
    assert parts_of(message) == PARTS
    assert message.items() >= IDS.items()
    return message


@pytest.mark.parametrize(
    "body", ['é"\0😀' * 20_000, base64.b64encode(bytes(90_000)).decode()], ids=["text", "base64"]
)
@pytest.mark.parametrize("limit", [1_001, 20_002, 50_003])
def test_a_page_keeps_the_start_of_its_body_and_of_its_links(body, limit):
    page = head(limit, body=body, body_size=1, links=LINKS)

    assert len(page["body"]) % 4 == 0
    assert page["body"] and body.startswith(page["body"])
    assert page["links"] and page["links"] == LINKS[: len(page["links"])]


def test_what_crowds_out_the_ids_is_left_to_the_parts():
    attrs = {"notes": "x" * 5_000}

    assert head(1_000, body="text", body_size=4, attrs=attrs)["body"] == "text"
    assert "attrs" not in head(1_000, rows=[], attrs=attrs)
    assert head_of(json.dumps(IDS).encode(), PARTS, 100) is None


def test_an_item_nested_past_the_quick_parser_has_a_head():
    assert "tree" not in head(1_000, tree=json.loads("[" * 230 + "]" * 230))


def test_a_page_without_a_body_keeps_the_start_of_each_text_and_nothing_raw():
    raw = [{"body": "QUJD" * 9_000}]

    page = head(9_000, body_size=1, title="T", text="é" * 9_000, markdown="# a" * 9_000, raw=raw)

    assert (page["title"], page["raw"], "body" in page) == ("T", [], False)
    assert page["text"].startswith("é" * 2_000) and page["markdown"].startswith("# a" * 1_300)
    assert head(1_000, body_size=1, url="http://a.test/", raw=raw)["url"] == "http://a.test/"
