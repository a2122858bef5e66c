"""Which links a crawl's scope and filters let through."""

import json

import pytest

from longline_crawler.requests.options import options_from
from longline_shared.urls import resolve

ANCHOR = "https://www.shop.co.uk/docs/index.html?from=/x/"
LINKS = {
    "folder": "http://www.shop.co.uk/docs/a/b",
    "host": "https://www.shop.co.uk/documents",
    "domain": "https://blog.shop.co.uk/docs/",
    "other": "https://other.co.uk/docs/",
    "lookalike": "https://myshop.co.uk/docs/",
}


def allowed(links=LINKS, anchor=ANCHOR, *, skip_media=True, **fields):
    options = options_from(json.dumps(fields).encode()).with_lineage(anchor, anchor)
    return [n for n, url in links.items() if options.allows(resolve(url), skip_media=skip_media)]


@pytest.mark.parametrize(
    ("scope", "count"), [("prefix", 1), ("host", 2), ("domain", 3), ("all", 5)]
)
def test_each_scope_is_wider_than_the_one_before(scope, count):
    assert allowed(scope=scope) == list(LINKS)[:count]


def test_two_owners_under_one_hosting_suffix_are_two_domains():
    links = {"own": "https://x.a.github.io/", "neighbour": "https://b.github.io/"}

    assert allowed(links, "https://a.github.io/", scope="domain") == ["own"]


def test_an_allowed_domain_covers_its_subdomains_and_no_name_that_ends_alike():
    assert allowed(allowed_domains=["shop.co.uk"]) == ["folder", "host", "domain"]


def test_deny_wins_over_allow():
    assert allowed(allow_regex=["/docs/"], deny_regex=["^https://[bo]"]) == ["folder", "lookalike"]


def test_a_commands_extensions_replace_the_usual_ones():
    links = {"pdf": "https://a.test/a.PDF", "php": "https://a.test/a.php?x=.pdf"}

    assert allowed(links) == ["php"]
    assert allowed(links, deny_extensions=["php"]) == ["pdf"]
    assert allowed(links, deny_extensions=[]) == allowed(links, skip_media=False) == ["pdf", "php"]
