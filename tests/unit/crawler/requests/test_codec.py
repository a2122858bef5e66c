"""Requests and the values in them come out of the queue as they went in."""

import collections
import dataclasses
import datetime
import decimal
import enum
import functools
import pathlib
import re
import threading
import types
import uuid
import zoneinfo

import pytest
import scrapy
from scrapy.http import JsonRequest
from scrapy.link import Link

from longline_crawler.failures import Unserialisable
from longline_crawler.requests.codec import RequestCodec
from longline_crawler.requests.options import options_from
from longline_crawler.requests.values import ValueCodec
from longline_shared.frontier.entries import Entry, Kind

Point = collections.namedtuple("Point", "x y")
Colour = enum.Enum("Colour", "RED")


@dataclasses.dataclass(frozen=True, slots=True)
class Offer:
    price: decimal.Decimal


class Product(scrapy.Item):
    name = scrapy.Field()


class Shop(scrapy.Spider):
    name = "shop"

    def parse_item(self, response):
        pass


class Api(scrapy.Request):
    """Its constructor needs an argument, changes the URL and has a default of its own."""

    def __init__(self, path, token, method="POST", **options):
        super().__init__(f"http://a.test/api{path}", method=method, **options)
        self.token = token


SPIDER = Shop()


def through_the_queue(request):
    codec = RequestCodec(SPIDER, with_crawl_meta=False)
    parent = Entry(Kind.REQUEST, True, 0, b"", 0, 0, b""), options_from(b"{}"), request.url
    return codec.rebuild(*parent, codec.pack(request, *parent))


@pytest.mark.parametrize(
    "value",
    [
        *(None, "\ud800", b"\xff", -(2**200), float("inf"), 1j, (1, (2,)), {(1, 2): {3}}),
        *(frozenset("a"), range(3), Point(1, 2), Colour.RED, Offer(decimal.Decimal("1.50"))),
        *(
            Product(name="a"),
            Link("http://a.test/"),
            Offer,
            uuid.UUID(int=5),
            re.compile("a", re.I),
        ),
        datetime.datetime(2020, 2, 29, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo")),
        *(datetime.timedelta(1), pathlib.Path("a"), types.SimpleNamespace(a=1)),
        *(collections.defaultdict(list, a=[1]), collections.deque([1], 5)),
        *(collections.Counter("aa"), collections.OrderedDict(b=1, a=2), SPIDER.parse_item),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_keeps_its_type_and_content(value):
    codec = ValueCodec(SPIDER)

    copy = codec.unpack(codec.pack(value))

    assert (type(copy), copy, repr(copy)) == (type(value), value, repr(value))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"callback": functools.partial(SPIDER.parse_item)}, "callback: a partial is not a method"),
        ({"errback": lambda _: None}, "errback: <lambda> is not a method"),
        ({"meta": {"fine": 1, "lock": threading.Lock()}}, "meta 'lock': .*lock"),
        ({"cb_kwargs": {"node": scrapy.Selector(text="a")}}, "cb_kwargs 'node': .*Selector"),
    ],
)
def test_what_cannot_be_queued_is_named(options, cause):
    with pytest.raises(Unserialisable, match=cause):
        through_the_queue(scrapy.Request("http://a.test/", **options))


@pytest.mark.parametrize(
    "sent",
    [
        scrapy.Request(
            "http://a.test/ß",
            SPIDER.parse_item,
            headers={"A": ["1", "2"], "Referer": None},
            cookies=[{"name": "a", "value": "b"}],
            encoding="cp1252",
            priority=-3,
            dont_filter=True,
            flags=["f"],
        ),
        JsonRequest("http://a.test/", data={"a": 1}, dumps_kwargs={"indent": 1}),
        scrapy.FormRequest("http://a.test/", formdata={"a": "ß"}),
        Api("/items", "secret", method="GET"),
    ],
    ids=lambda request: type(request).__name__,
)
def test_a_request_keeps_its_class_and_every_attribute(sent):
    def described(request):
        names = (*request.attributes, "token", "__class__")
        return {name: getattr(request, name, None) for name in names}

    assert described(through_the_queue(sent)) == described(sent)
