"""What the HTTP handler keeps of a response for the format `raw`, on each of its paths."""

import threading

from scrapy import Request

from longline_crawler.byte_budget import Share
from longline_crawler.http import raw as kept
from longline_crawler.http.transfer import Transfer
from tests.integration.test_http_protocols import ADDRESS, http2  # noqa: F401
from tests.support.fetching import fetcher_fixture, raw  # noqa: F401
from tests.support.proxy import Proxy


def fetch_raw(fetch, url, **meta):
    request = Request(url, meta={kept.REDIRECTED: [], **meta})
    fetch.run(fetch.handler.download_request(request))
    (response,) = kept.responses_in(request.meta)
    return response


def test_http2_has_a_head_in_lines_without_that_of_a_proxys_tunnel(fetcher, http2, tmp_path):  # noqa: F811
    fetch = fetcher()
    with Proxy(tmp_path) as proxy:
        direct = fetch_raw(fetch, f"{http2}/echo")
        proxied = fetch_raw(fetch, f"{http2}/echo", proxy=proxy.url)

    for response in (direct, proxied):
        assert response.head.startswith(b"HTTP/2 200 \r\nserver: nginx")
        assert response.head.endswith(b"\r\n\r\n") and response.body.startswith(b"HTTP/2.0 GET")
    assert (direct.ip_address, proxied.ip_address) == (ADDRESS, None)


def test_a_body_that_was_set_aside_on_disk_is_whole(fetcher, make_site, monkeypatch):
    head, is_aside = b"HTTP/1.1 200 OK\r\n\r\n", threading.Event()
    set_aside = Transfer._set_aside
    monkeypatch.setattr(Share, "is_in_the_way", True)
    monkeypatch.setattr(Transfer, "_set_aside", lambda self: set_aside(self) or is_aside.set())

    def slowly(hit):
        hit.stream.write(head + b"a" * 100_000)
        is_aside.wait(20)
        hit.stream.write(b"b" * 100_000)

    response = fetch_raw(fetcher(), make_site(default=slowly).url())

    assert is_aside.is_set()
    assert (response.head, response.body) == (head, b"a" * 100_000 + b"b" * 100_000)


def test_a_redirect_whose_body_breaks_off_is_marked(fetcher, make_site):
    site = make_site(default=raw(b"HTTP/1.1 301 X\r\nLocation: /a\r\nContent-Length: 9\r\n\r\nab"))
    response = fetch_raw(fetcher(), site.url())
    assert (response.body, response.is_truncated) == (b"ab", True)


def test_libcurl_changes_nothing_in_a_head_but_may_join_a_folded_line(fetcher, make_site):
    head = b"HTTP/1.1 200 OK\r\nX: 1\r\n\t 2\r\ny:a  \n\r\n"
    response = fetch_raw(fetcher(), make_site(default=raw(head)).url())
    assert response.head in (head, head.replace(b"\r\n\t ", b" "))


def test_a_chain_of_huge_redirects_takes_little_room_in_the_queue():
    head = b"HTTP/1.1 302 Found\r\n" + b"X: %b\r\n" % (b"a" * 995) * 100 + b"\r\n"
    response = kept.RawResponse("http://a.test/", "", "GET", head, bytes(50_000), None, False)
    request = Request("http://a.test/", meta={kept.REDIRECTED: [], "redirect_urls": []})
    for _ in range(20):
        kept.keep(request.meta, response)
        request.meta["redirect_urls"].append(request.url)
        kept.prepare_for_queue(request)

    first, *rest = (kept.RawResponse(*fields) for fields in request.meta[kept.REDIRECTED])

    assert first == response and len(rest) == 19
    assert all(one.is_truncated and one.head.endswith(b"\r\n\r\n") for one in rest)
    assert sum(len(one.head + one.body) for one in (first, *rest)) < 200_000
