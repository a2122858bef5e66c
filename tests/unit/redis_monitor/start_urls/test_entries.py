import json

import pytest

from longline_redis_monitor.start_urls.entries import parse_entry
from longline_shared.errors import Rejected
from longline_shared.protocol.parsing import parse_message


@pytest.mark.parametrize(
    ("entry", "url", "method", "body"),
    [
        (b" http://a.test/x?b=1\n", "http://a.test/x?b=1", "GET", ""),
        (b"a.test", "http://a.test/", "GET", ""),
        (b'{"url": "http://a.test/?b=1", "meta": null}', "http://a.test/?b=1", "GET", ""),
        (b'{"url": "http://a.test/?b=1#f", "q": "a b"}', "http://a.test/?q=a+b", "GET", ""),
        (
            b'{"url": "http://a.test/?b=1", "method": "post", "n": [1, "007"]}',
            "http://a.test/?b=1",
            "POST",
            "n=1&n=007",
        ),
    ],
)
def test_an_entry_means_what_it_does_to_scrapy_redis(entry, url, method, body):
    command, (seed,) = parse_entry("shelf", entry)

    assert (str(seed.url), command.method, command.body) == (url, method, body)
    assert json.loads(seed.options)["spiderid"] == "shelf"


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (b"", "url: "),
        (b"\xff", "UTF-8"),
        (b'{"url": ', "not valid JSON"),
        (b'["http://a.test/"]', "url: "),
        (b'{"meta": {}}', "needs a `url`"),
        (b'{"url": "a.test", "meta": []}', "meta: "),
        (b'{"url": "a.test", "method": 5}', "method: "),
        (b'{"url": "a.test", "q": {"a": 1}}', "q: a form field"),
    ],
)
def test_a_bad_entry_is_rejected_with_its_cause(entry, message):
    with pytest.raises(Rejected, match=message):
        parse_entry("shelf", entry)


def test_a_login_in_an_entry_goes_with_that_seed_alone():
    with_login, without = (
        parse_entry("shelf", e).seeds[0] for e in (b"http://u:p@a.test", b"a.test")
    )

    assert json.loads(with_login.options)["headers"] == {"Authorization": "Basic dTpw"}
    assert "headers" not in json.loads(without.options)


def test_a_command_cannot_set_a_seeds_meta():
    command = {"appid": "app", "crawlid": "c", "url": "a.test", "seed_request": {"meta": {}}}

    with pytest.raises(Rejected, match="seed_request: unknown key"):
        parse_message(command, {})
