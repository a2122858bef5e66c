"""Whose error page it is."""

import pytest
from scrapy.http import Headers

from longline_crawler.http.head import Head
from longline_crawler.http.proxies import own_error_in


@pytest.mark.parametrize(
    ("status", "headers", "is_own"),
    [
        (407, {}, True),
        (503, {"X-Squid-Error": "ERR_CONNECT_FAIL 111"}, True),
        (401, {"Server": "tinyproxy/1.11.1"}, True),
        (503, {"Via": "1.1 tinyproxy", "Server": "nginx"}, False),
        (200, {"Server": "tinyproxy/1.11.1"}, False),
    ],
)
def test_only_an_error_that_a_proxy_has_signed_is_its_own(status, headers, is_own):
    assert bool(own_error_in(Head(status, "", "HTTP/1.1", Headers(headers)))) is is_own
