"""URL identity, seeds as people type them, and domains."""

import random

import ada_url
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from longline_shared.urls import domain_of, fingerprint, parse_seed, resolve, site_of


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("HTTP://Example.ORG:80/a", "http://example.org/a"),
        ("https://example.org:443", "https://example.org/"),
        ("http://example.org/x/../a/./b#top", "http://example.org/a/b"),
        ("http://example.org/?b=2&a=1&b=1", "http://example.org/?a=1&b=2&b=1"),
        ("http://example.org/%7euser/%2f", "http://example.org/~user/%2F"),
        ("http://bücher.example/ü", "http://xn--bcher-kva.example/%c3%bc"),
        ("http://me:secret@example.org/", "http://example.org/"),
    ],
)
def test_spellings_of_one_url_have_one_fingerprint(first, second):
    assert fingerprint(resolve(first)) == fingerprint(resolve(second))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("http://example.org/a", "http://example.org/A"),
        ("http://example.org/a", "https://example.org/a"),
        ("http://example.org/a/b", "http://example.org/a%2Fb"),
        ("http://example.org/?a=1&a=2", "http://example.org/?a=2&a=1"),
        ("http://example.org/?a=1%26b=2", "http://example.org/?a=1&b=2"),
        ("http://example.org/?a=+", "http://example.org/?a=%2B"),
    ],
)
def test_urls_that_a_server_can_tell_apart_stay_apart(first, second):
    assert fingerprint(resolve(first)) != fingerprint(resolve(second))


@pytest.mark.parametrize("href", ["http://.../", "//.", "http://%2e/", "//a..b", "//" + "a" * 300])
def test_a_host_that_no_name_server_could_know_is_no_link(href):
    with pytest.raises(ValueError, match="host"):
        resolve(href, "http://example.org/")


def test_method_and_body_are_part_of_a_requests_identity():
    url = resolve("http://example.org/")
    requests = [("GET", b""), ("POST", b""), ("POST", b"a"), ("POST", b"b")]
    assert len({fingerprint(url, method, body) for method, body in requests}) == 4


def test_the_url_that_is_fetched_keeps_its_query_as_written():
    assert str(resolve("http://example.org/?b=%2f|&a=%7e")) == "http://example.org/?b=%2f|&a=%7e"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("example.org", "http://example.org/"),
        ("  example.org:8080/path\r", "http://example.org:8080/path"),
        ("localhost:8000", "http://localhost:8000/"),
        ("HTTPS://Example.org", "https://example.org/"),
        ("//example.org/a", "http://example.org/a"),
        ("[::1]:80", "http://[::1]/"),
    ],
)
def test_a_seed_is_read_as_it_was_meant(typed, meant):
    assert str(parse_seed(typed)[0]) == meant


@pytest.mark.parametrize(
    "typed",
    ["", "/etc/hosts", "file:///etc/hosts", "mailto:a@b.c", "a b", "a.org,b.org", "http://"],
)
def test_what_is_not_an_http_url_is_refused(typed):
    with pytest.raises(ValueError, match=r"URL|host"):
        parse_seed(typed)


@pytest.mark.parametrize(
    ("origin", "domain", "site"),
    [
        ("http://a.b.example.co.uk:81", "example.co.uk", "example.co.uk"),
        ("https://alice.github.io", "github.io", "alice.github.io"),
        ("http://www.example.org.", "example.org", "example.org"),
        ("http://a.shop.test", "shop.test", "shop.test"),
        ("http://localhost:8000", "localhost", "localhost"),
        ("http://127.0.0.5", "127.0.0.5", "127.0.0.5"),
        ("http://[::1]:81", "[::1]", "[::1]"),
    ],
)
def test_politeness_follows_the_registrant_and_scope_the_owner(origin, domain, site):
    assert (domain_of(origin), site_of(origin)) == (domain, site)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.text(st.sampled_from("ab/\\.?#%2eF:@&= \t[]é{"), max_size=14))
def test_a_resolved_link_is_stable_and_safe_in_a_lanes_name(href):
    try:
        url = resolve(href, "http://example.org/dir/page?q")
    except ValueError:
        return
    assert resolve(str(url)) == url
    assert url.path.startswith("/") and str(url).isascii()
    assert not set(" #") & set(str(url)) and "@" not in url.origin
    assert domain_of(url.origin).strip(".-")


def test_a_plain_url_resolves_as_the_standards_parser_has_it():
    chance = random.Random(1)
    starts = ["", "", "http://a.test", "https://a.test:443", "http://0x7f.1:80", "http://a..b"]
    pieces = [*"/.a?&=%:@;'\\ #~", "..", "%2e", "%2E", "%41"]
    for _ in range(20_000):
        reference = (
            chance.choice(starts) + "/" + "".join(chance.choices(pieces, k=chance.randint(0, 5)))
        )
        base = chance.choice(["https://b.test:8/x/y?z", "http://me@b.test/", "about:blank"])
        try:
            found = str(resolve(reference, base))
        except ValueError:
            assert not reference.startswith(("http://a.test", "https://")), reference
        else:
            parsed = ada_url.URL(reference, base)
            path = parsed.href.partition("#")[0].split("/", 3)[3]
            assert found == f"{parsed.origin}/{path}", reference
