"""What the HTTP handler sends, and what it makes of the answers."""

import itertools
import socket
import threading

import pytest
from scrapy import exceptions, signals

from longline_crawler.failures import BadResponse, Declined, NoSuchHost, ResponseTooLarge
from tests.support.fetching import FORBIDDEN, fetcher_fixture, raw  # noqa: F401
from tests.support.name_server import dns_fixture  # noqa: F401
from tests.support.site import Reply

OK = b"HTTP/1.1 200 OK\r\n"
SLOPPY = OK + b"X-Frame-Options=DENY\r\nContent-Type: text/html\r\n"


def dropping_second_requests():
    seen = threading.local()  # Each connection has a thread.

    def answer(hit):
        seen.count = getattr(seen, "count", 0) + 1
        return Reply("page", drop=seen.count == 2)

    return answer


def test_a_request_has_its_own_headers_and_none_of_libcurls(fetcher, make_site):
    site, body = make_site(default="page"), b"a\0b" * 500_000

    fetcher()(site.url(), method="PUT", body=body, headers={"X-Empty": "", "X-Latin": b"\xe9"})

    (hit,) = site.hits
    own = {"Host": f"{site.address}:{site.port}", "Content-Length": str(len(body))}
    assert (hit.method, hit.headers, hit.body) == (
        "PUT",
        own | {"X-Empty": "", "X-Latin": "é"},
        body,
    )


def test_a_header_cannot_bring_another_with_it(fetcher, make_site):
    site = make_site(default="page")
    with pytest.raises(ValueError, match="line break"):
        fetcher()(site.url(), headers={"X-One": "1\r\nX-Two: 2"})
    assert site.connections == 0


@pytest.mark.parametrize("path", ["/a?q='x'", "/%7e%aB/../x?", "/a?b=/?c"])
def test_a_verbatim_url_is_sent_as_written(fetcher, make_site, path):
    site = make_site(default="page")
    fetcher()(site.url(f"{path}#part"), meta={"verbatim_url": True})
    assert site.paths() == [path]


def test_a_response_says_where_and_how_it_came(fetcher, make_site):
    site = make_site(default=Reply("page", 404, {"X-Two": ["a", "b"]}))

    response = fetcher()(site.url(), method="HEAD")

    assert (response.status, response.body, response.protocol) == (404, b"", "HTTP/1.1")
    assert (str(response.ip_address), response.headers.getlist("x-two")) == (
        site.address,
        [b"a", b"b"],
    )


def test_the_environments_proxy_and_other_protocols_are_not_libcurls_to_use(
    fetcher, make_site, monkeypatch
):
    site, proxy = make_site(default="page"), make_site(default="proxied")
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, proxy.origin)
    monkeypatch.setenv("no_proxy", "*")
    fetch = fetcher()

    assert fetch(site.url()).text == "page"
    assert fetch(site.url(), meta={"proxy": proxy.origin}).text == "proxied"
    with pytest.raises(ValueError, match="only http and https"):
        fetch(f"ftp://{site.address}/")


def test_a_name_is_tried_at_each_allowed_address_and_no_other(fetcher, make_site, dns):
    site = make_site(default="page")
    hidden = make_site(address=FORBIDDEN, port=site.port)
    dns.names["several.test"] = [FORBIDDEN, site.address.rpartition(".")[0] + ".253", site.address]
    fetch = fetcher(DNS_SERVERS=dns.address)

    assert fetch(f"http://several.test:{site.port}/").text == "page"
    for origin in (hidden.origin, dns.name("hidden.test", hidden)):
        with pytest.raises(Declined, match="not a public address"):
            fetch(origin)
    with pytest.raises(NoSuchHost):
        fetch("http://absent.test/")
    assert hidden.connections == 0


def test_a_silent_name_server_costs_no_more_than_the_timeout(fetcher):
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        fetch = fetcher(DNS_SERVERS="{}:{}".format(*silent.getsockname()), DOWNLOAD_TIMEOUT=0.3)
        with pytest.raises(exceptions.CannotResolveHostError, match=r"no answer within 0\.3 s"):
            fetch("http://silent.test/")


def test_a_get_is_sent_again_when_a_kept_connection_closes(fetcher, make_site):
    site, fetch = make_site(default=dropping_second_requests()), fetcher()
    assert [fetch(site.url(f"/{n}")).text for n in range(5)] == ["page"] * 5


def test_a_request_that_closes_every_connection_is_sent_twice_at_most(fetcher, make_site):
    site, fetch = make_site({"/bad": Reply(drop=True)}, default=Reply("", delay=0.1)), fetcher()
    fetch.all_of([site.url()] * 6)

    with pytest.raises(exceptions.DownloadFailedError):
        fetch(site.url("/bad"))
    assert len(site.fetches("/bad")) == 2


def test_a_post_is_never_sent_twice(fetcher, make_site):
    site, fetch = (
        make_site({"/bad": Reply(drop=True)}, default=dropping_second_requests()),
        fetcher(),
    )
    fetch(site.url())

    assert [fetch(site.url("/good"), method="POST").text for _ in range(3)] == ["page"] * 3
    with pytest.raises(exceptions.DownloadFailedError):
        fetch(site.url("/bad"), method="POST", body="order")
    assert site.paths() == ["/", "/good", "/good", "/good", "/bad"]


@pytest.mark.parametrize(
    "rest",
    [
        b"\r\npage",
        b"Content-Length: 4\r\n\r\npage!",
        b"Transfer-Encoding: chunked\r\n\r\n4\r\npage\r\n0\r\n\r\n",
    ],
)
def test_a_header_line_with_no_colon_is_passed_over(fetcher, make_site, rest):
    site, fetch = make_site(default=raw(SLOPPY, rest)), fetcher()

    assert [fetch(site.url()).css("::text").get() for _ in range(2)] == ["page", "page"]
    assert fetch(site.url(), method="POST", body="order").text == "page"
    assert [hit.body for hit in site.hits] == [b"", b"", b"", b"order"]


@pytest.mark.parametrize(
    "rest",
    [b"Content-Length: 4\r\n\r\npage", b"Transfer-Encoding: chunked\r\n\r\n4\r\npage\r\n0\r\n\r\n"],
)
def test_such_a_server_need_not_close_its_connection(fetcher, make_site, rest):
    def answer(hit):
        hit.stream.write(SLOPPY + rest)
        hit.stream._sock.recv(1)

    assert fetcher(DOWNLOAD_TIMEOUT=2)(make_site(default=answer).url()).text == "page"


def test_a_post_that_meets_such_a_line_fails_and_says_where(fetcher, make_site):
    site = make_site(default=raw(OK, b"Server: odd\r\nno colon\r\n\r\n"))
    with pytest.raises(BadResponse, match="after 'Server: odd' has no colon"):
        fetcher()(site.url(), method="POST")
    assert len(site.hits) == 1


@pytest.mark.parametrize("head", [OK, SLOPPY], ids=["sound", "sloppy"])
def test_a_body_is_whole_and_within_the_limit_or_an_error(fetcher, make_site, head):
    pages = {
        "/short": raw(head, b"Content-Length: 9\r\n\r\npart"),
        "/long": raw(head, b"\r\n", bytes(101)),
    }
    site, fetch = make_site(pages), fetcher(DOWNLOAD_MAXSIZE=100)

    with pytest.raises(exceptions.ResponseDataLossError):
        fetch(site.url("/short"))
    with pytest.raises(ResponseTooLarge):
        fetch(site.url("/long"))
    part = fetch(site.url("/short"), meta={"download_fail_on_dataloss": False})
    assert (part.body, part.flags) == (b"part", ["dataloss"])
    assert len(fetch(site.url("/long"), meta={"download_maxsize": 101}).body) == 101


def test_headers_that_break_off_are_no_page(fetcher, make_site):
    with pytest.raises(exceptions.DownloadFailedError, match="broke off in its headers"):
        fetcher()(make_site(default=raw(OK, b"Server: odd\r\n")).url())


def test_scrapys_signals_see_the_download_and_can_stop_it(fetcher, make_site, tmp_path):
    site, fetch, heard = make_site(default=bytes(1_000_000)), fetcher(), []
    pieces = itertools.count(1)

    def on_headers(headers, body_length):
        heard.append((headers["Content-Type"], body_length))

    def on_bytes(request):
        if "stop" in request.url and next(pieces) == 2:
            raise exceptions.StopDownload(fail=False)

    fetch.crawler.signals.connect(on_headers, signals.headers_received)
    fetch.crawler.signals.connect(on_bytes, signals.bytes_received)

    stopped = fetch(site.url("/stop"))
    fetch(site.url(), meta={"body_file": tmp_path / "body"})
    assert (stopped.flags, 0 < len(stopped.body) < 500_000) == (["download_stopped"], True)
    assert (tmp_path / "body").read_bytes() == bytes(1_000_000)
    assert heard == [(b"text/html", 1_000_000)] * 2


def test_a_request_leaves_from_its_bind_address(fetcher, make_site):
    site = make_site(default=lambda hit: hit.stream._sock.getpeername()[0])
    fetch = fetcher(DOWNLOAD_BIND_ADDRESS="127.0.0.7")

    assert fetch(site.url()).text == "127.0.0.7"
    assert fetch(site.url(), meta={"bindaddress": ("127.0.0.8", 0)}).text == "127.0.0.8"
