"""What one pass finds in a page."""

import pytest
from scrapy.http import Headers, HtmlResponse

from longline_crawler.links.directives import forbids_following, refresh_target
from longline_crawler.links.scan import scan


def scanned(html, encoding="utf-8"):
    return scan(HtmlResponse("http://a.test/x/", body=html.encode(encoding)), "Longline")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("html", "links"),
    [
        ("<a href=a>1<b>2</b></a><a name=n>n</a><a href>3</a>", [("a", "12"), ("", "3")]),
        ("<a href=a>b</a><a href=b>c</a><a href=c><img></a>", [("a", "b"), ("b", "c"), ("c", "")]),
        ("<a href=a>a<div><a href=b>b<div><a href=c>c", [("a", "a"), ("b", "b"), ("c", "c")]),
        ("<area href=m alt=map><a href=a>1</a>", [("a", "1"), ("m", "map")]),
        ("<svg><title>icon</svg><a href=a>1</a>", [("a", "1")]),
        ("<svg><style>*{}</SVG><a href=a>1</a>", [("a", "1")]),
        ("<template><div><a href=t>t</template><a href=a>1</a>", [("a", "1")]),
        ("<template><template></template><a href=t></a></template>", []),
        ("<template shadowrootmode=open><a href=a>1</a></template>", [("a", "1")]),
    ],
)
def test_links_are_those_that_a_browser_shows(html, links, encoding):
    found = scanned(html, encoding)
    assert list(zip(found.hrefs, found.texts, strict=True)) == links


def test_the_same_pass_gives_frames_the_base_the_refresh_and_robots_tags():
    found = scanned(
        "<base href=/b/><meta http-equiv=refresh content='2;url=r'><iframe src=i></iframe>"
        "<meta name=' ROBOTS' content=1><meta name=longline content=2><meta name=other content=3>"
    )
    assert found == ("http://a.test/b/", (2, "http://a.test/b/r"), [], [], ["i"], ["1", "2"])


@pytest.mark.parametrize("content", ["noindex;nofollow", "NOFOLLOW", "noindex nofollow", "none"])
def test_nofollow_is_read_however_it_is_set_apart(content):
    assert forbids_following([content], Headers(), "Longline")
    assert not forbids_following(["max-image-preview: none"], Headers(), "Longline")


@pytest.mark.parametrize(
    ("header", "target"),
    [
        ("0; url=/a", "/a"),
        ("1.5,URL='/a b'", "/a b"),
        ("0 /a", "/a"),
        ("90; url=/a", None),
        ("5", None),
    ],
)
def test_a_refresh_header_counts_if_it_comes_soon(header, target):
    assert refresh_target(Headers({"Refresh": header})) == target
