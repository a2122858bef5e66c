"""A response's main content, as text and as Markdown."""

import gc
import html
import time
import tracemalloc

import pytest
from lxml import etree
from scrapy.http import Headers

from longline_crawler.content import tree
from longline_crawler.content.fields import content_fields
from longline_crawler.internals import build_response
from tests.endurance import extraction

PROSE = "The harbour was quiet that morning, and the boats lay still at their moorings. " * 4
STORY = '<meta property="og:type" content="article">'
GUIDE = """<!doctype html><html lang="en-GB"><head><title> A\n guide </title><base href="/v2/">
<meta name="Description" content="How &amp; why"><link rel="canonical" href="guide#top">
<script>var hidden = "<p>script</p>"</script></head><body>
<nav><a href="/">Home</a></nav><div class="site-sidebar"><h3>Topics</h3></div>
<h1>Guide<a href="#guide">¶</a></h1>
<p>Call <code>run_all()</code>, or <a href="next.html#part">read  on</a>: 2 * 3 &lt;b&gt;.</p>
<ul><li>one<ol start="3"><li>inner</li></ol></li><li><code><a href="two">two</a></code></li></ul>
<table><tr><th>Name<th>Size<tr><td>a|b<td><div>1</div><div>2</div></table>
<div class="highlight-python"><pre>if a:
    <a href="b">b</a>()  <span class="comments"># ```</span></pre></div>
<p><img src="a.png" alt="A"> <a href="javascript:go()">Go</a></p>
<footer>Copyright</footer>"""


def fields_of(body, kind="text/html; charset=utf-8", formats=("text", "markdown"), **headers):
    data = body.encode() if isinstance(body, str) else body
    headers = Headers({"Content-Type": kind, **headers})
    return content_fields(build_response("http://a.test/dir/page", 200, headers, data), formats)[0]


def test_a_page_keeps_its_structure_and_loses_its_navigation():
    assert fields_of(GUIDE) == {
        "title": "A guide",
        "description": "How & why",
        "language": "en-GB",
        "canonical": "http://a.test/v2/guide",
        "text": "Guide\n\nCall run_all(), or read on: 2 * 3 <b>.\n\none\n\ninner\n\ntwo\n\n"
        "Name\tSize\na|b\t1 2\n\nif a:\n    b()  # ```\n\nGo",
        "markdown": "# Guide\n\n"
        "Call `run_all()`, or [read on](http://a.test/v2/next.html#part): 2 \\* 3 \\<b>.\n\n"
        "- one\n\n  3. inner\n- [`two`](http://a.test/v2/two)\n\n"
        "| Name | Size |\n| --- | --- |\n| a\\|b | 1 2 |\n\n"
        "````python\nif a:\n    b()  # ```\n````\n\n"
        "![A](http://a.test/v2/a.png) Go",
    }


@pytest.mark.parametrize(
    "place", ["<p>{}", "<ul><li>{}", "<h2>{}", "<p><a href=/a>{}</a>", "<table><td>{}<td>"]
)
def test_text_that_looks_like_markup_is_read_back_as_it_was(place):
    texts = ["# a", "1. a", "2) a", "- a", "+ a", "> a", "---", "a | b", "a \\| b", "\\*a\\", "`a`"]
    texts += ["*a* __b__ _c_", "![a](b)", "[a]: b", "<i>a</i>", "&amp; &#65;", "~~~", "a #"]
    for text in texts:
        markdown = fields_of(place.format(html.escape(text)))["markdown"]
        assert extraction.rendered(markdown).text_content().strip() == text


@pytest.mark.parametrize("place", ["<p>{}", "<p>a<img src=/a alt='{}'>", "<pre>{}", "<code>{}"])
def test_a_pages_noncharacters_never_become_markup(place):
    odd = place.format("\ufdd0\ufdd2\ufdd3b>\ufdd1c")
    assert fields_of(odd)["markdown"] == fields_of(place.format("b>c"))["markdown"]


def test_a_tables_values_stay_under_their_headings_whatever_their_classes():
    body = """<p>Some words.<table><tr><th>Firm<th>Share<th>Staff
        <tr class=related><td>Acme<td class=market-share><span class=share>40%</span><td>12
        <tr><td><td hidden>secret<td class=comments>7
        <tr><td rowspan=2>Both<td colspan=2>none<tr><td>1%<td>2</table>"""
    fields = fields_of(body)

    rows = ["Firm\tShare\tStaff", "Acme\t40%\t12", "\t\t7", "Both\tnone", "\t1%\t2"]
    assert fields["text"].split("\n")[2:] == rows
    assert "| Acme | 40% | 12 |\n|  |  | 7 |" in fields["markdown"]


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("10<sup>6</sup> m<sup>-2</sup>", "10^6 m^-2"),
        ("<i>x</i><sup><i>n</i>+1</sup>", "x^(n+1)"),
        ("the 1<sup>st</sup> H<sub>2</sub>O, 101<sub>2</sub>", "the 1st H2O, 101_2"),
        ("<math><mfrac><mn>1</mn><mrow><mi>a</mi><mo>+</mo><mn>2</mn></mrow></mfrac>", "1/(a+2)"),
        ("<math><msqrt><msup><mi>x</mi><mn>2</mn></msup></msqrt><annotation>x", "√(x^2)"),
    ],
)
def test_what_is_raised_or_stacked_keeps_its_meaning(markup, text):
    fields = fields_of(f"<p>{markup}")

    assert fields["text"] == extraction.rendered(fields["markdown"]).text_content().strip() == text


def test_a_menu_without_links_and_a_section_that_is_folded_are_content():
    body = f"""<p>{"Welcome to our place. " * 20}<ul class=menu><li><a href=/a>Home</a></ul>
        <ul class=menu><li>Soup</ul><div hidden=until-found>Hours</div><div hidden>Never</div>"""

    assert fields_of(body)["text"].endswith("place.\n\nSoup\n\nHours")


def test_control_characters_do_not_cost_a_page_its_markdown():
    assert fields_of("<p>a" + "\x01\x1b" * 200 + "b")["markdown"] == "ab"


def test_ordinary_text_is_not_escaped_and_code_in_lines_is_a_block():
    body = "<p>A well-known snake_case, x=1 (3.5).<p><code>a<br>\n b</code>"
    assert fields_of(body)["markdown"] == "A well-known snake_case, x=1 (3.5).\n\n```\na\nb\n```"


def test_a_heading_with_the_wrong_end_tag_does_not_swallow_the_page():
    assert fields_of("<h2>A</h1><var><p>b</p></var><h3>C</h3>")["markdown"] == "## A\n\nb\n\n### C"


def test_the_output_does_not_depend_on_where_in_the_page_the_content_is():
    body = "<p>" + "é - 1. a_b &amp; " * 600
    found = {str(fields_of(f"<!--{'x' * shift}-->{body}")) for shift in range(20)}
    assert len(found) == 1


def test_a_story_is_cut_out_of_what_surrounds_it():
    teasers = '<div><h2><a href="/other">Another story altogether</a></h2></div>'
    body = f"""{STORY}<div class="has-sidebar"><h1>Boats</h1><p class="byline">By A. Writer</p>
    <div><p>{PROSE}</p><div><h2><a href="#noon">Noon</a></h2></div>
    <p>{PROSE}<span class="date">Monday</span></p>{teasers}</div></div>
    <div id="comments"><p>{"First! " * 80}</p></div><div>Printed on recycled paper</div>"""

    assert fields_of(body)["text"] == f"Boats\n\n{PROSE.strip()}\n\nNoon\n\n{PROSE}Monday"


def test_short_sections_beside_a_long_one_are_kept():
    body = f"<div><p>{PROSE * 9}</p></div><section id=comments><h2>Comments</h2></section>"
    assert fields_of(body)["markdown"].endswith("\n\n## Comments")


def test_a_table_that_holds_code_or_headings_gives_way_to_them():
    body = "<table><tr><td><h2>Title</h2><td><pre>a\n b</pre></table>"
    assert fields_of(body)["markdown"] == "## Title\n\n```\na\n b\n```"


@pytest.mark.parametrize(
    "body",
    [
        f"<nav>{PROSE}",
        f"<h1>Forum</h1><noscript>{PROSE}</noscript>",
        f"<main></main><div class=comments>{PROSE}</div>",
        f"<p>a</p></body></html><p>{PROSE}",
        "<font><div>" * 30_000 + PROSE,
        f"<img src='data:image/png;base64,{'QUJD' * 600_000}'><p>{PROSE}",
        f"<script>{'if (a<b) c();' * 200_000}</script><p>{PROSE}",
    ],
    ids=["nav", "noscript", "comments", "after the end", "deep", "long tag", "long script"],
)
def test_text_is_found_wherever_it_is(body):
    fields = fields_of(body)
    for name in ("text", "markdown"):
        assert fields[name].endswith(PROSE.strip()) and len(fields[name]) < len(PROSE) + 20


@pytest.mark.parametrize(
    ("codec", "words"),
    [("cp1251", "Привет"), ("shift_jis", "日本語"), ("utf-16", "é😀"), ("utf-8-sig", "é😀")],
)
def test_legacy_encodings_come_out_right(codec, words):
    body = f"<meta charset={codec}><title>{words}</title><p>{words}".encode(codec)
    fields = fields_of(body, "text/html")
    assert (fields["title"], fields["text"], fields["markdown"]) == (words, words, words)


def test_the_header_outranks_the_page_on_its_encoding_and_stands_in_for_its_language():
    body, headers = "<meta charset=koi8-r><p>é", {"Content-Language": "fr, en"}
    fields = fields_of(body, formats=["text"], **headers)
    assert (fields["text"], fields["language"], "markdown" in fields) == ("é", "fr", False)


@pytest.mark.parametrize(
    ("kind", "body", "text", "markdown"),
    [
        ("text/plain", "a  *b*\n", "a  *b*\n", "a  *b*\n"),
        ("application/ld+json", '["```"]', '["```"]', '``````json\n["```"]\n``````'),
        ("application/pdf", "%PDF-1.7", None, None),
        ("text/html", "<div id=app></div><script>start()</script>", None, None),
        ("text/html", "", "", ""),
    ],
)
def test_what_is_no_page_of_prose(kind, body, text, markdown):
    fields = fields_of(body, kind)
    assert (fields["text"], fields["markdown"], fields["title"]) == (text, markdown, None)


def test_a_page_of_too_many_elements_has_no_text(monkeypatch):
    monkeypatch.setattr(tree, "MOST_ELEMENTS", 100)
    assert fields_of("<p>a" * 101)["text"] is None


def numbered(pattern, count):
    return "".join(pattern % n for n in range(count))


HOSTILE = {
    "end tags that close nothing": lambda: "a" + "<b>" * 70_000 + "</i>" * 70_000,
    "formatting that is never closed": lambda: numbered("<p><b a=%d>x</p>", 10_000),
    "attributes": lambda: f"a<p {numbered('a%d ', 300_000)}>",
    "lists in lists": lambda: "<ul><li><blockquote>" * 3_000 + "a<br>" * 5_000,
    "code in lists": lambda: "<ol start=99999999><li>" * 12 + "<pre>" + "a\n" * 100_000,
    "tables in tables": lambda: "<table><tr><td>a<td>" * 3_000,
    "spans": lambda: "<table>" + "<tr><td colspan=999 rowspan=999>a<td>b" * 3_000,
    "a wide row": lambda: "<table><tr>" + "<td>a" * 5_000 + "<tr><td>a" * 5_000,
    "a long base": lambda: f"<base href=/{'a' * 16_000}/>" + "<a href=b>c</a>" * 10_000,
    "signs": lambda: "<p>" + "[*`_\\&" * 50_000 + "<pre>" + "`" * 100_000,
}


@pytest.mark.parametrize("name", HOSTILE)
@pytest.mark.usefixtures("frozen_heap")
def test_a_hostile_page_takes_time_and_room_in_proportion(name):
    body, started = HOSTILE[name](), time.process_time()

    fields = fields_of(body)

    assert time.process_time() - started < 2.5
    assert fields["text"] and 0 < len(fields["markdown"]) < 2_000_000


def test_sites_cannot_fill_the_parser_with_names(monkeypatch):
    monkeypatch.setattr(tree, "_MOST_NAMES", (before := etree.memory_debugger.dict_size()) + 500)
    for page in range(5):
        assert fields_of(numbered(f"<p own{page}-%d>", 1_000) + "a")["text"] == "a"
    assert 1_000 <= etree.memory_debugger.dict_size() - before < 2_000


def test_a_tree_is_freed_without_the_collector():
    gc.disable()
    tracemalloc.start()
    try:
        fields_of("<p>a" * 5_000, formats=["text"])
        assert tracemalloc.get_traced_memory()[0] < 200_000
    finally:
        tracemalloc.stop()
        gc.enable()


@pytest.mark.parametrize("manual", extraction.MANUALS)
def test_a_manual_keeps_every_code_block_and_heading(manual):
    pages, total = extraction.pages_of(manual), 0
    for page in pages[:: len(pages) // 12]:
        for kind, had, lost in extraction.losses(manual, page):
            assert not lost, f"{page} loses {kind}"
            total += had.total()
    assert total > 20
