"""Judges the formats `text` and `markdown`, and times them.

    python -m tests.endurance.extraction FOLDER    # Pages, and their articles in articles.json
    python -m tests.endurance.extraction           # Every page of the installed manuals

`articles.json` maps each file's name to its article's text. F1 is that of
scrapinghub/article-extraction-benchmark: it compares four-word shingles, with precision and recall
each averaged over pages.
"""

import argparse
import gc
import json
import re
import time
from collections import Counter
from pathlib import Path
from statistics import mean

import lxml.html
from markdown_it import MarkdownIt
from scrapy.http import HtmlResponse

from longline_crawler.content.fields import content_fields
from tests.support.site import DOCS

MANUALS = {
    "postgresql-doc-*/html": "//body/div[not(starts-with(@class, 'nav'))]",
    "python3-doc/html": "//div[@role='main']",
    "sqlite3": "//body",
    "apache2-doc/manual/en": "//div[@id='page-content']/div[not(@id='quickview')]",
}
"""Where each one's generator puts the content."""
KINDS = {"code blocks": ("pre",), "headings": ("h1", "h2", "h3", "h4", "h5", "h6")}

_UTF8 = lxml.html.HTMLParser(encoding="utf-8")
_render = MarkdownIt("commonmark", {"maxNesting": 100}).enable("table").render


def extracted(body, name):
    response = HtmlResponse("http://site.test/folder/page", body=body)
    return content_fields(response, [name])[0][name] or ""


def rendered(markdown):
    """As a CommonMark parser that owes nothing to the writer reads it."""
    return lxml.html.fromstring(f"<div>{_render(markdown)}</div>")


def pages_of(manual):
    return sorted(sorted(DOCS.glob(manual))[-1].rglob("*.html"))


def _squeezed(text):
    return re.sub(r"[\s¶]", "", text)


def _texts(parts, tags):
    """One within another, such as a `pre` that was never closed, is a part of the outer one."""
    found = (e for part in parts for e in part.iter(*tags) if not list(e.iterancestors("pre")))
    return Counter(filter(None, (_squeezed(element.text_content()) for element in found)))


def losses(manual, page):
    """For each of KINDS, those that the page has, and those that a format has lost."""
    body = page.read_bytes()
    # As in a browser, any heading's tag closes any other.
    mended = re.sub(rb"</h[1-6]>|(?=<h[1-6])", b"</h1></h2></h3></h4></h5></h6>", body)
    source = lxml.html.document_fromstring(
        HtmlResponse("http://a.test", body=mended).text.encode(), _UTF8
    )
    text, markdown = _squeezed(extracted(body, "text")), rendered(extracted(body, "markdown"))
    for kind, tags in KINDS.items():
        had = _texts(source.xpath(MANUALS[manual]), tags)
        lost = had - _texts([markdown], tags) | Counter(one for one in had if one not in text)
        yield kind, had, lost


def _shingles(text):
    words = re.findall(r"\w+", text)
    return Counter(tuple(words[n : n + 4]) for n in range(max(1, len(words) - 3)) if words)


def scores(found, article):
    """Precision and recall."""
    found, article = _shingles(found), _shingles(article)
    right = (found & article).total()
    return right / (found.total() or 1), right / (article.total() or 1)


def _milliseconds(body, name):
    started = time.process_time()
    extracted(body, name)
    return (time.process_time() - started) * 1000


def judge_articles(folder):
    articles = json.loads((folder / "articles.json").read_text())
    bodies = [(folder / name).read_bytes() for name in articles]
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)  # As in a worker.
    for name in ("text", "markdown"):
        found = [extracted(body, name) for body in bodies]
        times = [[_milliseconds(body, name) for _ in range(5)] for body in bodies]
        if name == "markdown":
            found = [rendered(markdown).text_content() for markdown in found]
        precision, recall = map(mean, zip(*map(scores, found, articles.values()), strict=True))
        print(
            f"{name}: F1 {2 * precision * recall / (precision + recall):.3f}, "
            f"precision {precision:.3f}, recall {recall:.3f}; ms of CPU a page: "
            f"{mean(map(mean, times)):.2f} on average, {mean(map(min, times)):.2f} at best of five"
        )


def judge_manuals(step):
    for manual in MANUALS:
        totals, missing, pages = Counter(), Counter(), pages_of(manual)[::step]
        for page in pages:
            for kind, had, lost in losses(manual, page):
                totals[kind] += had.total()
                missing[kind] += lost.total()
                if lost:
                    print(f"  {page} loses {kind}: {[text[:40] for text in lost][:3]}")
        kept = (f"{totals[kind] - missing[kind]:,} of {totals[kind]:,} {kind}" for kind in KINDS)
        print(f"{manual}, {len(pages):,} pages: {', '.join(kept)}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--step", type=int, default=1, help="take every nth page of the manuals")
    arguments = parser.parse_args()
    if arguments.folder:
        judge_articles(arguments.folder)
    else:
        judge_manuals(arguments.step)


if __name__ == "__main__":
    main()
