"""Reading robots.txt by RFC 9309."""

import random

import pytest
from protego import Protego
from scrapy.settings import Settings

from longline_crawler.download.robots_parser import SIZE_LIMIT, Rules, product_token, within_limit


def allowed(text, paths=("/a", "/b")):
    rules = Rules(text.encode(), "Longline")
    return [path for path in paths if rules.allow(f"http://site.test{path}")]


@pytest.mark.parametrize("name", ["Longline", "LONGLINE", "longline/2.1", "Longline (the crawler)"])
def test_a_group_that_names_the_product_token_replaces_the_general_one(name):
    assert allowed(f"User-agent: *\nDisallow: /a\nUser-agent: {name}\nDisallow: /b") == ["/a"]


@pytest.mark.parametrize("name", ["Long", "line", "Longline-News", "Longliner", "Mozilla", "*bot"])
def test_a_group_for_a_similar_name_is_somebody_elses(name):
    assert allowed(f"User-agent: *\nDisallow: /a\nUser-agent: {name}\nDisallow: /b") == ["/b"]


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        ("", ["/a", "/b"]),
        ("<html><body>Not found</body></html>", ["/a", "/b"]),
        ("Disallow: /a", ["/a", "/b"]),
        ("\ufeffUser-agent: *\nDisallow: /a", ["/b"]),
        ("User-agent: *\rDisallow: /a\r", ["/b"]),
        ("  user agent : * # all\r\n\r\n DISSALLOW /a # not /b\r\n", ["/b"]),
        ("User-agent: *\nDisallow: /\nUser-agent: Longline\nDisallow:", ["/a", "/b"]),
        ("User-agent: Longline\nDisallow:\nUser-agent: x\nDisallow: /", ["/a", "/b"]),
        ("User-agent: Longline\nDisallow: /a\nUser-agent: Longline\nDisallow: /b", []),
        ("User-agent: Longline\nCrawl-delay: 1\nUser-agent: x\nDisallow: /a", ["/b"]),
        ("User-agent: Longline\nSitemap: /s.xml\nUser-agent: x\nDisallow: /a", ["/b"]),
        ("User-agent: *\nDisallow: /\nAllow: /a", ["/a"]),
        ("User-agent: *\nDisallow: /a\nAllow: /a", ["/a", "/b"]),
        ("User-agent: *\nDisallow: /*a$", ["/b"]),
        ("User-agent: *\nDisallow: /%61", ["/b"]),
    ],
)
def test_groups_and_rules_are_read_as_the_standard_says(text, paths):
    assert allowed(text) == paths


def test_a_rule_that_is_not_ascii_matches_the_escaped_path():
    assert allowed("User-agent: *\nDisallow: /ツ", ["/%E3%83%84", "/b"]) == ["/b"]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("User-agent: *\nCrawl-delay: 0.5", 0.5),
        ("User-agent: *\nCrawl-delay: 9\nUser-agent: Longline\nCrawl-delay: 2", 2),
        ("User-agent: x\nCrawl-delay: 9\nUser-agent: *\nDisallow: /a", 0),
        ("User-agent: *\nCrawl-delay: 2\n\nUser-agent: x\nCrawl-delay: 9", 2),
        *[(f"User-agent: *\nCrawl-delay: {bad}", 0) for bad in ("soon", "-1", "nan", "inf", "")],
    ],
)
def test_a_crawl_delay_belongs_to_the_agents_named_just_above_it(text, seconds):
    assert Rules(text.encode(), "Longline").crawl_delay == seconds


@pytest.mark.parametrize("end", [b"\n", b"\r"])
def test_a_file_past_the_limit_is_cut_between_lines(end):
    kept = b"#" * (SIZE_LIMIT - 9)
    assert within_limit(kept + end + b"Allow: /only/this" + end) == kept


@pytest.mark.parametrize(
    ("settings", "token"),
    [
        ({"USER_AGENT": "Longline/0.1"}, "Longline"),
        ({"USER_AGENT": "Mozilla/5.0 (compatible; Foo-bot/1; +http://foo.test)"}, "Foo-bot"),
        ({"USER_AGENT": "Foo/1", "ROBOTSTXT_USER_AGENT": "Bar"}, "Bar"),
    ],
)
def test_the_product_token_comes_from_the_user_agent(settings, token):
    assert product_token(Settings(settings)) == token


def test_the_quick_check_agrees_with_protego():
    chance, pieces = random.Random(1), [*"/ab*$?=.%é", "%61", "%2F", "%6", "index.html"]

    def path():
        return "/" + "".join(chance.choices(pieces, k=chance.randint(0, 4)))

    for _ in range(500):
        lines = [f"{chance.choice(['Allow', 'Disallow'])}: {path()}" for _ in range(2)]
        text = "\n".join(["User-agent: *", *lines])
        rules, oracle = Rules(text.encode(), "Longline"), Protego.parse(text)
        for url in (f"http://x.x{path()}" for _ in range(20)):
            assert rules.allow(url) == oracle.can_fetch(url, "*"), (text, url)
