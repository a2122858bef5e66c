"""HTTP/2 against nginx, and SOCKS against microsocks."""

import socket

import pytest

from benchmarks.certificates import Authority
from longline.local.processes.child import Child, free_port
from longline_crawler.failures import BadCertificate, Declined, GatewayError, ProxyError
from tests.support.fetching import FORBIDDEN, fetcher_fixture  # noqa: F401
from tests.support.name_server import dns_fixture  # noqa: F401
from tests.support.tls import Certificates
from tests.support.waiting import wait_for

ADDRESS = "127.1.255.1"
NGINX = """
daemon off; master_process off; pid nginx.pid; events { }
http {
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server {
        listen %s:%d ssl http2;
        ssl_certificate site.pem; ssl_certificate_key site.pem;
        root .;
        location /echo { return 200 "$server_protocol $request_method $request_uri $connection"; }
    }
}
"""


def listening(address, port):
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0


@pytest.fixture
def http2(tmp_path, monkeypatch):
    """The origin of a server that speaks HTTP/2, and serves the test's folder."""
    Authority(tmp_path / "authority.pem").issue([ADDRESS], tmp_path / "site.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    (tmp_path / "nginx.conf").write_text(NGINX % (ADDRESS, port := free_port()))
    command = ["nginx", "-e", "stderr", "-p", tmp_path, "-c", tmp_path / "nginx.conf"]
    with Child(command, log=tmp_path / "nginx.log"):
        wait_for(lambda: listening(ADDRESS, port))
        yield f"https://{ADDRESS}:{port}"


@pytest.fixture
def socks(tmp_path):
    """The address of a SOCKS5 proxy, with its login."""
    port = free_port()
    command = ["microsocks", "-i", "127.0.0.1", "-p", str(port), "-u", "me", "-P", "p@ss"]
    with Child(command, log=tmp_path / "socks.log"):
        wait_for(lambda: listening("127.0.0.1", port))
        yield f"me:p%40ss@127.0.0.1:{port}"


def test_http2_keeps_its_connection_from_one_fetch_to_the_next(fetcher, http2, tmp_path):
    fetch, large = fetcher(), bytes(range(256)) * 20_000
    (tmp_path / "large").write_bytes(large)
    first = fetch(f"{http2}/echo?a=%7e", headers={"Connection": "keep-alive"})
    protocol, method, path, connection = first.text.split()

    in_turn = [fetch(f"{http2}/echo") for _ in range(5)]
    together = fetch.all_of([f"{http2}/echo"] * 20)

    assert (first.protocol, protocol, method, path) == ("h2", "HTTP/2.0", "GET", "/echo?a=%7e")
    assert {response.text.split()[-1] for response in in_turn} == {connection}
    assert [response.protocol for response in together] == ["h2"] * 20
    assert [page.body == large for page in fetch.all_of([f"{http2}/large"] * 3)] == [True] * 3
    assert fetch(f"{http2}/echo", method="POST", body="x").text.startswith("HTTP/2.0 POST")
    assert fetch(f"{http2}/absent").status == 404


@pytest.mark.parametrize("scheme", ["socks5", "socks5h"])
def test_socks_carries_http_and_https(fetcher, socks, http2, make_site, scheme):
    site, fetch, meta = make_site(default="page"), fetcher(), {"proxy": f"{scheme}://{socks}"}

    assert (fetch(site.url("/a"), meta=meta).text, site.paths()) == ("page", ["/a"])
    assert fetch(f"{http2}/echo", meta=meta).text.startswith("HTTP/2.0")
    assert "Proxy-Authorization" not in site.hits[0].headers


def test_the_address_rule_and_certificates_hold_behind_socks(
    fetcher, socks, make_site, dns, tmp_path
):
    hidden, fetch = make_site(address=FORBIDDEN), fetcher(DNS_SERVERS=dns.address)
    meta = {"proxy": f"socks5://{socks}"}

    assert fetch(dns.name("socks.test", make_site(default="page")), meta=meta).text == "page"
    for origin in (hidden.origin, dns.name("hidden.test", hidden)):
        with pytest.raises(Declined, match="not a public address"):
            fetch(origin, meta=meta)
    with pytest.raises(BadCertificate):
        fetch(Certificates(tmp_path).site(make_site).url(), meta=meta)
    assert hidden.connections == 0


def test_a_socks_proxys_own_failure_is_told_from_the_sites(fetcher, socks, make_site):
    site, fetch = make_site(default="page"), fetcher()

    with pytest.raises(ProxyError) as refusal:
        fetch(site.url(), meta={"proxy": f"socks5://{socks.replace('me:', 'you:')}"})
    with pytest.raises(GatewayError):
        fetch(f"http://{site.address}:{free_port()}/", meta={"proxy": f"socks5://{socks}"})
    assert (refusal.type, "p@ss" in str(refusal.value)) == (ProxyError, False)
