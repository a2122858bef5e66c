"""The limits on a command: what is within them passes, and what is past them is soon rejected."""

import json
import time
import tracemalloc

import pytest

from longline_redis_monitor.start_urls.entries import parse_entry
from longline_shared.actions.plugins import load_actions
from longline_shared.errors import Rejected
from longline_shared.patterns import any_matches, compile_pattern
from longline_shared.protocol import commands
from longline_shared.protocol.parsing import parse_command
from longline_shared.settings import Settings
from longline_shared.urls import MAX_URL_LENGTH

ACTIONS = load_actions(Settings())
URL = "http://a.test/"


def encoded(**fields):
    return json.dumps({"appid": "app", "crawlid": "c", "url": URL, **fields}).encode()


def nested(depth):
    return json.loads('{"a":' * depth + "1" + "}" * depth)


LIMITS = {
    "a command may take": lambda past: encoded().ljust(commands.MAX_COMMAND_BYTES + past),
    "urls: must be": lambda past: encoded(urls=["a.test"] * (commands.MAX_URLS + past)),
    "url: a URL may have": lambda past: encoded(url=URL.ljust(MAX_URL_LENGTH + past, "x")),
    "attrs: may be nested": lambda past: encoded(attrs=nested(commands.MAX_NESTING + past)),
    "attrs: may take": lambda past: encoded(
        attrs={"a": "x" * (commands.MAX_ATTRS_BYTES - len('{"a":""}') + past)}
    ),
    "body: may take": lambda past: encoded(body="x" * (commands.MAX_BODY_BYTES + past)),
    "allow_regex: list": lambda past: encoded(allow_regex=["a"] * (commands.MAX_PATTERNS + past)),
    r"deny_regex\[0\]: string": lambda past: encoded(
        deny_regex=["a" * (commands.MAX_PATTERN_LENGTH + past)]
    ),
}


@pytest.mark.parametrize("error", LIMITS)
def test_a_command_at_a_limit_passes_and_one_past_it_is_rejected(error):
    assert parse_command(LIMITS[error](0), ACTIONS).seeds
    with pytest.raises(Rejected, match=error):
        parse_command(LIMITS[error](1), ACTIONS)


COSTLY = {
    "deep JSON": b'{"attrs":' + b"[" * 400_000,
    "a long number": b'{"priority":' + b"9" * 900_000 + b"}",
    "an infinite number": encoded(attrs={"a": 0.5}).replace(b"0.5", b"1e999"),
    "many unknown keys": encoded(**{f"k{n}": 1 for n in range(60_000)}),
    "many patterns": encoded(allow_regex=[f"a{n}" for n in range(50_000)]),
    "many logins": encoded(urls=[f"http://u:{n}@a.test" for n in range(9_000)], body="x" * 50_000),
    "a wide repeat": encoded(deny_regex=["(?=a)(?:" + "(a|b)" * 390 + "){9000}"]),
    "nested repeats": encoded(deny_regex=["(?=a)" + "(?:" * 20 + "ab" + ")+" * 20]),
    "a spaced count": encoded(deny_regex=["(?x)(?:(?:ab){1 000}){1 000}"]),
    "deep groups": encoded(deny_regex=["(" * 999 + ")" * 999]),
}


@pytest.mark.parametrize("name", COSTLY)
@pytest.mark.usefixtures("frozen_heap")
def test_a_command_that_would_be_costly_is_rejected_quickly(name):
    started = time.process_time()
    with pytest.raises(Rejected):
        parse_command(COSTLY[name], ACTIONS)
    assert time.process_time() - started < 2


@pytest.mark.parametrize(
    ("pattern", "path"),
    [
        (r"(?<!x)/\d{4}/\d{2}/\d{2}/[a-f0-9]{32}/\w{40}", f"/2020/01/02/{'f' * 32}/{'w' * 40}"),
        (r"^(?!.*/(private|admin)/).*\.html\Z", "/a.html"),
        (r"/(\w+)/\1/", "/a/a/"),
        (r"/a{,3}c", "/aac"),
    ],
)
def test_ordinary_patterns_beyond_re2_are_accepted(pattern, path):
    matchers, deadline = [compile_pattern(pattern)], time.thread_time() + 60
    assert any_matches(matchers, f"http://a.test{path}", deadline)
    assert not any_matches(matchers, "http://a.test/private/b.html", deadline)


@pytest.mark.usefixtures("frozen_heap")
def test_no_pattern_runs_past_its_deadline():
    text, started = "a" * MAX_URL_LENGTH + "!", time.process_time()

    assert not any_matches([compile_pattern(r"(a|aa)+$")], text, time.thread_time() + 60)
    with pytest.raises(TimeoutError):
        any_matches([compile_pattern(r"(?=(a|aa)+$)")], text, time.thread_time() + 0.1)

    assert time.process_time() - started < 1


def cost(data):
    tracemalloc.start()
    try:
        started = time.process_time()
        parse_command(data, ACTIONS)
        return time.process_time() - started, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


GROWING = {
    "urls": lambda n: {"urls": [f"h{n}-{i}.test/p" for i in range(1_000 * n)]},
    "one login": lambda n: {
        "urls": [f"http://u:p@a.test/{i}" for i in range(1_000 * n)],
        "body": "x" * 2_000 * n,
    },
    "attrs": lambda n: {"attrs": {f"k{i}": [i] for i in range(300 * n)}},
    "domains": lambda n: {"allowed_domains": [f"d{n}-{i}.test" for i in range(1_000 * n)]},
    "patterns": lambda n: {"deny_regex": [rf"(?<!{n}x{i})/\d+/tag" for i in range(10 * n)]},
}


@pytest.mark.parametrize("name", GROWING)
@pytest.mark.usefixtures("frozen_heap")
def test_ten_times_the_size_costs_about_ten_times_as_much(name):
    cost(encoded(**GROWING[name](2)))  # Whatever is imported or built on first use.
    (seconds, memory), (more_seconds, more_memory) = (
        cost(encoded(**GROWING[name](n))) for n in (1, 10)
    )

    assert more_seconds < 30 * seconds + 0.05
    assert more_memory < 20 * memory + 1_000_000


BROKEN = {
    "NaN": b"NaN",
    "a lone surrogate": b'"\\ud800"',
    "deep": b"[" * 320 + b"]" * 320,
    "not UTF-8": b'"\xff"',
    "too large": b'"' + b"x" * 2_000_000 + b'"',
    "ids within": b'{"uuid": "inner", "a": "}\\"uuid\\": \\"quoted\\"", "b": NaN}',
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_commands_rejection_has_the_ids_that_can_be_read(name):
    data = b'{"uuid":"\\u00e9","attrs":%b, "appid" : "app", "crawlid":"\\ud800", "spiderid":"cu'

    with pytest.raises(Rejected) as raised:
        parse_command(data % BROKEN[name], ACTIONS)

    assert raised.value.ids == {"uuid": "é", "appid": "app"}


def test_the_rejection_of_two_objects_in_one_record_has_the_ids_of_the_first():
    with pytest.raises(Rejected) as raised:
        parse_command(b'{"appid":"one","uuid":"1"}{"appid":"two","crawlid":"2"}', ACTIONS)

    assert raised.value.ids == {"appid": "one", "uuid": "1"}


@pytest.mark.parametrize("part", [b'"\\', b'\\"', b'"uuid":"', b'"uuid" ', b"[]"])
@pytest.mark.usefixtures("frozen_heap")
def test_the_search_for_ids_is_quick_whatever_it_is_given(part):
    data, started = b'{"' + part * 2_000_000, time.process_time()
    with pytest.raises(Rejected):
        parse_command(data, ACTIONS)
    assert time.process_time() - started < 2


def test_a_panic_in_a_parser_rejects_one_command_or_entry(monkeypatch):
    def panic(text):
        raise BaseException("\ud800")

    monkeypatch.setattr("longline_shared.protocol.parsing.parse_seed", panic)

    for parse in (lambda: parse_command(encoded(), ACTIONS), lambda: parse_entry("s", b"a.test")):
        with pytest.raises(Rejected, match=r"raised BaseException: \\ud800"):
            parse()
