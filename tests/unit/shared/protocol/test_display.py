"""A command as it is shown."""

import json

import pytest

from longline_shared.protocol.display import MAX_DISPLAY_BYTES, for_display
from longline_shared.protocol.parsing import parse_message

IDS = {"appid": "app", "crawlid": "c"}


def test_it_has_the_first_seeds_and_no_secret():
    command = IDS | {
        "spiderid": "shop",
        "url": "https://me:hush@a.test/",
        "urls": [f"a.test/{n}" for n in range(9)],
        "uuid": "u",
        "maxdepth": 0,
        "cookie": "a=hush",
        "body": "hush",
        "webhook": "https://hush.test/",
        "headers": {"accept": "text/html", "X-Own": "hush", "Content-Signature": "hush"},
        "args": {"shelf": "7", "api_token": "hush", "start": "http://me:hush@a.test/"},
        "attrs": {"from": ["ftp://me:hush@a.test"], "site": "http://a.test:80", "by": "me@a.test"},
    }

    assert json.loads(for_display(parse_message(command, {}))) == IDS | {
        "spiderid": "shop",
        "urls": ["https://a.test/", *(f"http://a.test/{n}" for n in range(4))],
        "total_urls": 10,
        "maxdepth": 0,
        **dict.fromkeys(("cookie", "body", "webhook"), "***"),
        "headers": {"accept": "text/html", "X-Own": "***", "Content-Signature": "***"},
        "args": {"shelf": "7", "api_token": "***", "start": "http://***@a.test/"},
        "attrs": {"from": ["ftp://***@a.test"], "site": "http://a.test:80", "by": "me@a.test"},
    }


LARGE = {
    "urls": ["http://a.test/" + "x" * 16_000] * 5,
    "allowed_domains": [f"{n}.test" for n in range(10_000)],
    "attrs": {"é" * 10_000: {"b": ["\0" * 5_000]}},
    "headers": {f"Accept-{n}": "x" * 4_000 for n in range(100)},
    "deny_regex": ["x" * 1_000] * 3,
}


@pytest.mark.parametrize("names", [[name] for name in LARGE] + [list(LARGE)])
def test_large_fields_are_cut_and_named(names):
    command = IDS | {"urls": ["a.test"], "priority": 7} | {name: LARGE[name] for name in names}

    text = for_display(parse_message(command, {}))

    shown = json.loads(text)
    assert len(text) <= MAX_DISPLAY_BYTES
    assert (shown["truncated"], shown["priority"], shown["crawlid"]) == (sorted(names), 7, "c")
    assert shown["urls"][0].startswith("http://a.test/")
