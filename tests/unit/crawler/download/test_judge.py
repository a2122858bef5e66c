"""When doubts about a URL count against it."""

from types import SimpleNamespace

from scrapy.settings import Settings as ScrapySettings

from longline_crawler.download.judge import Judge
from longline_crawler.requests.options import options_from
from longline_shared.frontier.leases import Setback
from longline_shared.settings import Settings

SILENCE, ERROR = "it gives no answer: reset", "it answers 504"


def is_spared(details, fields=b""):
    judge = Judge(SimpleNamespace(settings=Settings()), ScrapySettings(), None, None)
    options = options_from(b'{"appid": "app", "crawlid": "c"%b}' % fields)
    state = SimpleNamespace(id=b"id", options=options)
    return [judge.fails_in_two_ways(state, Setback("host_down", text, 1)) for text in details]


def test_a_url_that_always_fails_alike_is_not_spared():
    assert is_spared([SILENCE, "it gives no answer: timed out"]) == [False, False]


def test_one_that_fails_in_two_ways_is_spared_within_the_patience():
    assert is_spared([SILENCE, ERROR, SILENCE]) == [False, True, True]
    assert is_spared([SILENCE, ERROR], b', "patience": 0') == [False, False]
