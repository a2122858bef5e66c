"""`longline crawl -o` with each kind of file, through kills, retries and failures."""

import gzip
import json
import signal

import duckdb
import pytest
import yaml

from tests.support.commands import longline
from tests.support.faults import Held
from tests.support.local import end, json_lines
from tests.support.outage import ALL_DOWN, HEALTHY, PARTLY_DOWN, guide_commands, recover
from tests.support.site import Reply, html
from tests.support.waiting import wait_for
from tests.support.written import csv_rows, document, files_in, warc_records

FAST = {"QUEUE_WINDOW": 0}
PACKED = gzip.compress(b"<html><body>Packed")
SPIDER = """
import scrapy

class Own(scrapy.Spider):
    name = "own"

    async def start(self):
        yield {"title": "Hat", "price": 2**70}
"""


def chunked(hit):
    head = "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Encoding: gzip\r\n"
    head += "Transfer-Encoding: chunked\r\nConnection: close\r\n\r\n"
    chunks = (b"%x\r\n%s\r\n" % (len(part), part) for part in (PACKED[:9], PACKED[9:], b""))
    hit.stream.write(head.encode() + b"".join(chunks))


def paths(site, records):
    return sorted(record["url"].removeprefix(site.origin) for record in records)


def test_a_corpus_lists_error_pages_and_a_retry_from_elsewhere_completes_it(make_site, tmp_path):
    article = "<title>Guide</title><nav><a href='/'>Home</a></nav><main><h2>Install</h2><p>Run it."
    home = html("/guide", "/guide/install", "/missing")
    site = make_site({"/": home, "/guide": article, "/guide/install": Reply("down", 502)})
    first = "crawl", site.url(), "--state", "corpus-state", "-o", "corpus/"
    (elsewhere := tmp_path / "elsewhere").mkdir()

    said = longline(*first, "--patience=0", settings=FAST, cwd=tmp_path).stderr

    assert "corpus has 2 of 4 records" in said
    site.pages["/guide/install"] = article
    retry = "crawl", "--state", "../corpus-state", "--retry"

    assert longline(*retry, settings=FAST, cwd=elsewhere).returncode == 0

    files, folder = files_in(tmp_path / "corpus"), f"{site.address}+http+{site.port}"
    left_out = yaml.safe_load(files.pop("_left-out.yaml"))["left_out"]
    assert left_out == [{"url": site.url("/missing"), "why": "status 404"}]
    assert sorted(files) == [f"{folder}/{name}.md" for name in ("guide", "guide/install", "index")]
    head, text = document(files[f"{folder}/guide.md"])
    assert (head["url"], head["title"]) == (site.url("/guide"), "Guide")
    assert text == "## Install\n\nRun it."


def test_the_guide_leads_to_an_archive_of_the_bytes_that_were_sent(make_site, tmp_path):
    site = make_site(PARTLY_DOWN)
    first, retry = guide_commands("On one machine", site, "archive.md")
    assert longline(*first, "--patience=0", settings=FAST, cwd=tmp_path).returncode == 0
    recover(site)
    pdf = Reply(b"%PDF\0\xff", headers={"Content-Type": "application/pdf"})
    site.pages |= {"/b": html("/a.pdf"), "/a.pdf": pdf, "/c": chunked}

    assert longline(*retry, settings=FAST, cwd=tmp_path).returncode == 0

    records = [r for r in warc_records(tmp_path / "site.warc.gz") if r.rec_type == "response"]
    found = [
        (r.uri.removeprefix(site.origin), r.http_headers.get_statuscode(), r.payload)
        for r in records
    ]
    assert sorted(found) == [
        *((path, "200", HEALTHY[path].encode()) for path in ("/", "/a")),
        ("/a.pdf", "200", pdf.body),
        ("/a1", "200", b"leaf"),
        ("/b", "200", site.pages["/b"].encode()),
        ("/c", "200", PACKED),
        ("/missing", "404", b"not found"),
        ("/moved", "301", b""),
        ("/new", "200", b"leaf"),
    ]


def test_a_killed_crawl_leaves_the_old_file_and_its_resumption_writes_a_whole_one(
    begin, crawl, make_site, tmp_path
):
    site = make_site({"/": html("/a"), "/a": (last := Held())})
    (table := tmp_path / "a.parquet").write_bytes(b"old")
    arguments = site.url(), "--state", "state", "-o", table, "--format", "text"
    process, records = begin(*arguments), tmp_path / "state" / "fetched-records.jsonl"
    wait_for(lambda: site.fetches("/a") and records.read_bytes(), 60)
    end(process, signal.SIGKILL)
    last.release()
    records.write_bytes(records.read_bytes() * 2 + b'{"record_id":"half')
    assert table.read_bytes() == b"old"

    assert crawl(*arguments).status == 0

    with duckdb.connect(config={"threads": 1}) as database:
        rows = database.read_parquet(str(table)).select("url, text").order("url").fetchall()
    assert [url for url, _ in rows] == [site.url(), site.url("/a")]
    assert rows[1][1] == "held"


def test_ctrl_c_writes_what_was_fetched_and_leaves_nothing_else(begin, make_site, tmp_path):
    site = make_site({"/": html("/a"), "/a": (last := Held(html("/b")))})
    process = begin(site.url(), "--depth", 2, "-o", "a.csv")
    wait_for(lambda: site.fetches("/a") and next(tmp_path.glob("a.csv.*")).read_bytes(), 60)

    process.send_signal(signal.SIGINT)
    assert b"Stopping" in process.stderr.readline()
    assert end(process, signal.SIGINT) == 130

    last.release()
    assert paths(site, csv_rows(tmp_path / "a.csv")) == ["/"]
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_a_crawl_with_no_good_page_keeps_the_old_file(crawl, make_site, tmp_path):
    (table := tmp_path / "a.csv").write_bytes(b"old")

    result = crawl(make_site(ALL_DOWN).url(), "-o", table, "--patience", 0)

    assert (result.status, table.read_bytes(), list(tmp_path.glob("a.csv.*"))) == (1, b"old", [])
    assert "a.csv is unchanged" in result.stderr


@pytest.mark.parametrize("state", [[], ["--state", "state"]], ids=["once", "saved"])
def test_records_outlive_a_result_that_cannot_be_written(crawl, tmp_path, state):
    (tmp_path / "own.py").write_text(SPIDER)
    (tmp_path / "corpus").mkdir()
    (obstacle := tmp_path / "corpus" / "_items").write_text("mine")
    arguments = "--spider", "own.py", "-o", "corpus", *state

    result = crawl(*arguments)

    (kept,) = tmp_path.glob("*/*fetched-*.jsonl")
    assert (result.status, obstacle.read_text()) == (1, "mine")
    assert f"The fetched records are in {kept}" in result.stderr
    assert json.loads(fetched := kept.read_bytes())["title"] == "Hat"
    if state:
        obstacle.unlink()
        assert (crawl(*arguments).status, kept.read_bytes()) == (0, fetched)
        assert document(*files_in(tmp_path / "corpus").values())[0]["price"] == 2**70


@pytest.mark.long
def test_an_incremental_crawl_adds_to_its_file(crawl, make_site, tmp_path):
    site = make_site({"/": html("/a")}, default="leaf")
    arguments = site.url(), "--state", "state", "-o", "a.jsonl.gz", "-sDUPEFILTER_TIMEOUT=0"
    assert crawl(*arguments).status == 0
    site.pages["/"] = html("/a", "/b")

    assert crawl(*arguments).status == 0

    records = json_lines(gzip.decompress((tmp_path / "a.jsonl.gz").read_bytes()))
    assert paths(site, records) == ["/", "/", "/a", "/b"]


def test_feed_gives_its_formats_to_commands_without_their_own():
    lines = '{"url": "http://a.test/"}\n{"url": "http://b.test/", "formats": ["raw"]}'
    options = "--appid=shop", "--crawlid=c", "--format=text", "--format=markdown", "--check"

    commands = longline("feed", lines, *options, settings={}).records

    assert [command["formats"] for command in commands] == [["text", "markdown"], ["raw"]]
