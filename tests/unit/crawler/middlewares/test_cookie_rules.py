"""The cookie rules that need host names or time, and so are not in the browser's table."""

import msgpack
import pytest

from longline_crawler.middlewares.cookie_jar import cookies_in, with_cookies
from longline_crawler.middlewares.cookie_rules import cookie_in, header_for
from longline_shared.frontier.store import pack
from longline_shared.urls import resolve


@pytest.mark.parametrize(
    ("source", "attributes", "target", "is_sent"),
    [
        ("http://a.test", "", "http://a.test:81", True),
        ("http://a.test", "", "http://www.a.test", False),
        ("http://www.a.test", "Domain=.A.test", "http://shop.a.test", True),
        ("http://www.a.test", "Domain=a.test", "http://nota.test", False),
        ("http://a.test", "Domain=www.a.test", "http://www.a.test", False),
        ("http://a.co.uk", "Domain=co.uk", "http://b.co.uk", False),
        ("http://a.github.io", "Domain=github.io", "http://b.github.io", False),
        ("http://github.io", "Domain=github.io", "http://b.github.io", False),
        ("http://github.io", "Domain=github.io", "http://github.io", True),
        ("http://127.0.0.1", "Domain=0.0.1", "http://127.0.0.1", False),
        ("https://a.test", "Secure", "https://a.test", True),
        ("https://a.test", "Secure", "http://a.test", False),
        ("http://a.test", "Secure", "https://a.test", False),
        ("http://a.test", "Max-Age=61", "http://a.test", True),
        ("http://a.test", "Max-Age=60", "http://a.test", False),
    ],
)
def test_where_a_cookie_is_sent_a_minute_later(source, attributes, target, is_sent):
    cookie = cookie_in(f"a=1; {attributes}".encode(), resolve(source), 0)
    jar, _ = with_cookies(b"", filter(None, [cookie]), 0)
    assert header_for(cookies_in(jar), resolve(target), 60) == b"a=1" * is_sent


def test_a_cookie_stored_in_format_1_is_sent_and_can_be_replaced():
    fields = [0, "a", "1", None, False, ".a.test", True, False, "/", True, False, None, True]
    jar, url = pack({b".a.test / a": msgpack.packb((1, fields))}), resolve("http://www.a.test/")

    later, _ = with_cookies(jar, [cookie_in(b"a=2; Domain=a.test", url, 0)], 0)

    assert [header_for(cookies_in(one), url, 0) for one in (jar, later)] == [b"a=1", b"a=2"]
