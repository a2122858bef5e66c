"""Certificates, and chains that a server has left incomplete."""

import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7

from benchmarks.certificates import Authority
from longline_crawler.failures import BadCertificate
from tests.support.fetching import FORBIDDEN, fetcher_fixture, raw  # noqa: F401
from tests.support.tls import Certificates

FORMS = {
    "DER": lambda certificate: certificate.public_bytes(Encoding.DER),
    "PEM": lambda certificate: certificate.public_bytes(Encoding.PEM),
    "PKCS #7": lambda certificate: pkcs7.serialize_certificates([certificate], Encoding.DER),
}


@pytest.fixture
def certificates(tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str((made := Certificates(tmp_path)).path))
    return made


@pytest.fixture
def forgetful(make_site, tmp_path):
    """Makes a site that sends only its own certificate, which says where its issuer's is."""

    def make(parent, store, form="DER", **options):
        issuer = Authority(path := tmp_path / f"issuer-{store.port}.pem", parent)
        store.default = FORMS[form](x509.load_pem_x509_certificate(path.read_bytes()))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        site = make_site(default="page", tls=context, address=options.get("address"))
        own = tmp_path / f"{site.address}.pem"
        issuer.issue([options.get("issued_to", site.address)], own, issuer_at=store.url("/issuer"))
        context.load_cert_chain(own)
        return site

    return make


@pytest.mark.parametrize("form", FORMS)
def test_a_missing_issuer_is_fetched_once(fetcher, certificates, forgetful, make_site, form):
    store = make_site()
    site, fetch = forgetful(certificates.authority, store, form), fetcher()

    assert [page.text for page in fetch.all_of([site.url()] * 3)] == ["page"] * 3
    assert fetch(site.url(), method="POST").text == "page"
    assert (store.paths(), len(site.hits)) == (["/issuer"], 4)


def test_a_fetched_issuer_is_not_trusted_for_its_own_sake(
    fetcher, certificates, forgetful, make_site, tmp_path
):
    sites = [
        forgetful(None, make_site()),
        forgetful(Authority(tmp_path / "stranger.pem"), make_site()),
        forgetful(certificates.authority, make_site(), issued_to=FORBIDDEN),
    ]
    for site in sites:
        with pytest.raises(BadCertificate):
            fetcher()(site.url())
        assert site.hits == []


def test_the_fetch_of_an_issuer_obeys_the_address_rule(fetcher, certificates, forgetful, make_site):
    hidden = make_site(address=FORBIDDEN)
    with pytest.raises(BadCertificate):
        fetcher()(forgetful(certificates.authority, hidden).url())
    assert hidden.connections == 0


def test_every_response_on_a_connection_has_its_certificate(fetcher, certificates, make_site):
    site, fetch = certificates.site(make_site, default="page"), fetcher()
    served = x509.load_pem_x509_certificate(certificates.file_of(site).read_bytes())

    found = [fetch(site.url()).certificate for _ in range(2)]

    assert (found, site.connections) == ([served.public_bytes(Encoding.DER)] * 2, 1)


def test_verification_can_be_turned_off(fetcher, certificates, make_site):
    site = certificates.site(make_site, default="page", issued_to=FORBIDDEN)
    assert fetcher(DOWNLOAD_VERIFY_CERTIFICATES=False)(site.url()).text == "page"


def test_a_body_may_end_with_a_connection_that_is_not_closed_properly(
    fetcher, certificates, make_site
):
    site = certificates.site(make_site, default=raw(b"HTTP/1.0 200 OK\r\n\r\npage"))
    assert fetcher()(site.url()).text == "page"


def test_the_tls_version_follows_scrapys_settings(fetcher, certificates, make_site):
    site = certificates.site(make_site, default=lambda hit: hit.stream._sock.version())

    assert fetcher()(site.url()).text == "TLSv1.3"
    assert fetcher(DOWNLOAD_TLS_MAX_VERSION="TLSv1.2")(site.url()).text == "TLSv1.2"


def test_a_seed_on_a_private_address_may_keep_its_issuer_on_its_own_host(
    crawl, certificates, forgetful, make_site
):
    store = make_site()
    site = forgetful(certificates.authority, store, address=store.address)

    result = crawl(site.url(), environment={"SSL_CERT_FILE": certificates.path})

    assert (result.page_urls(), store.paths()) == ([site.url()], ["/issuer"])
