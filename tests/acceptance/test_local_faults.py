"""`longline crawl` when it is killed, when its spider misbehaves, and when it cannot write."""

import signal

import psutil
import pytest

from tests.support.faults import Held, tree, urls_of
from tests.support.local import end, is_running, json_lines
from tests.support.site import Reply, html
from tests.support.waiting import wait_for

SAVING = ("--depth", 9, "--state", "state", "-o", "pages.jsonl")
SPIDER = """
import asyncio, os, time, scrapy

class Troubled(scrapy.Spider):
    name = "troubled"

    async def parse(self, response):
        if response.url.endswith("/kills"):
            os.kill(os.getpid(), 9)
        if response.url.endswith("/awaits"):
            await asyncio.Future()
        if response.url.endswith("/blocks"):
            time.sleep(1_000)
        yield {"url": response.url}
        for request in response.follow_all(css="a"):
            yield request
"""


@pytest.fixture
def spider(tmp_path):
    (path := tmp_path / "troubled.py").write_text(SPIDER)
    return path


@pytest.fixture
def saved_urls(tmp_path):
    path = tmp_path / "pages.jsonl"
    return lambda: sorted(page["url"] for page in json_lines(path.read_bytes()))


def test_a_crawl_killed_again_and_again_resumes_to_the_same_pages(
    begin, crawl, make_site, tmp_path, saved_urls
):
    site, file = make_site(tree(400)), tmp_path / "pages.jsonl"
    site.pages["/399"] = last = Held("")
    file.write_text('{"url": "from an earlier crawl"}\n')
    moments = [
        ((tmp_path / "state" / "redis" / "appendonlydir").exists, signal.SIGKILL),
        ((tmp_path / "state" / "crawl.json").exists, signal.SIGKILL),
        (lambda: len(site.hits) > 30, signal.SIGINT),
        (lambda: len(site.hits) > 200, signal.SIGKILL),
        (lambda: site.fetches("/399"), signal.SIGKILL),
    ]
    for has_come, number in moments:
        process = begin(site.url("/0"), *SAVING)
        wait_for(has_come, 60)
        assert end(process, number) == (130 if number == signal.SIGINT else -number)
    with file.open("ab") as torn:
        torn.write(file.read_bytes().splitlines(True)[0] + b'{"record_id":"half a li')
    last.release()

    other = crawl(site.url("/1"), *SAVING)
    result = crawl(site.url("/0"), *SAVING)

    assert (other.status, "an interrupted crawl with other seeds" in other.stderr) == (1, True)
    assert (result.status, saved_urls()) == (0, urls_of(site))
    assert "400 pages, 0 failed" in result.stderr
    assert len(site.fetches("/0")) <= 2  # The second kill may have found it in flight.


def test_a_completed_crawl_starts_afresh_unless_it_is_incremental(crawl, make_site, saved_urls):
    site = make_site({"/": html("/a"), "/a": ""})
    for _ in range(2):
        result = crawl(site.url(), *SAVING)
        assert (result.stderr[:7], saved_urls()) == ("2 pages", urls_of(site))
    site.pages |= {"/": html("/a", "/b"), "/b": ""}

    result = crawl(site.url(), *SAVING, DUPEFILTER_TIMEOUT=0)

    assert result.stderr.startswith("2 pages")
    assert site.paths() == ["/", "/a", "/", "/a", "/", "/b"]
    assert saved_urls() == [site.url(path) for path in ("/", "/", "/a", "/b")]


def test_a_crawl_that_its_spider_closed_early_can_go_on(crawl, make_site, spider, saved_urls):
    site = make_site(tree(30, fan_out=1))
    arguments = (site.url("/0"), "--spider", spider, *SAVING[2:])

    first = crawl(*arguments, CLOSESPIDER_PAGECOUNT=3)
    assert (first.status, "Run the same command to resume" in first.stderr) == (0, True)
    assert 3 <= len(saved_urls()) < 30

    assert (crawl(*arguments).status, saved_urls()) == (0, urls_of(site))
    assert len(site.fetches()) == 30


def test_a_full_disk_is_an_error_that_loses_nothing(crawl, make_site, saved_urls):
    site = make_site(tree(10))

    full = crawl(site.url("/0"), *SAVING[:-1], "/dev/full")

    assert full.stderr == "Error: Cannot write to /dev/full: No space left on device.\n"
    assert full.status == 1
    assert (crawl(site.url("/0"), *SAVING).status, saved_urls()) == (0, urls_of(site))


def test_a_closed_pipe_ends_the_crawl_and_its_children(begin, make_site):
    site = make_site(default=lambda hit: html(hit.path + "x"))
    process = begin(site.url(), "--depth", 2_000)
    process.stdout.readline()
    children = psutil.Process(process.pid).children(recursive=True)

    process.stdout.close()

    assert process.wait(30) == 1
    assert (
        process.stderr.read() == b"Error: Cannot write to standard output: its reader has gone.\n"
    )
    assert not any(map(is_running, children))


def test_a_dead_redis_is_a_clear_error(begin, make_site):
    site = make_site(default=Held())
    process = begin(site.url())
    wait_for(site.fetches)
    (redis,) = (c for c in psutil.Process(process.pid).children() if "redis-" in c.name())

    redis.kill()

    assert process.wait(30) == 1
    assert process.stderr.read().splitlines()[-1].startswith(b"Error: Redis has")


def test_requests_that_kill_or_hang_their_worker_fail_and_their_neighbours_do_not(
    crawl, make_site, spider, saved_urls
):
    innocent = [f"/{n}" for n in range(4)]
    pages = {"/": html(*innocent, "/kills", "/awaits"), "/kills": "", "/awaits": ""}
    site = make_site(pages, default=Reply("", delay=0.3))

    result = crawl(site.url(), "--spider", spider, "-o", "pages.jsonl", CALLBACK_TIMEOUT=1)

    assert saved_urls() == [site.url(path) for path in ("/", *innocent)]
    assert sorted((failure["url"], failure["reason"]) for failure in result.failures) == [
        (site.url("/awaits"), "callback_timeout"),
        (site.url("/kills"), "worker_crash"),
    ]
    assert "5 pages, 2 failed" in result.stderr


def test_a_start_that_outlasts_a_killing_request_is_neither_blamed_nor_waited_for(
    crawl, make_site, spider
):
    site = make_site(default="page")
    spider.write_text(f"""{SPIDER}
    async def start(self):
        yield scrapy.Request("{site.url("/kills")}")
        while "worker_crash" not in open("failures.jsonl").read():
            await asyncio.sleep(0.05)
        yield scrapy.Request("{site.url("/after")}")
""")

    result = crawl("--spider", spider)

    assert [(f["url"], f["reason"]) for f in result.failures] == [
        (site.url("/kills"), "worker_crash")
    ]
    assert result.page_urls() == [site.url("/after")]


def test_a_callback_that_blocks_the_loop_does_not_hold_its_crawl(crawl, make_site, spider):
    site = make_site({"/blocks": ""})

    result = crawl(site.url("/blocks"), "--spider", spider, CALLBACK_TIMEOUT=0.5)

    assert [failure["reason"] for failure in result.failures] == ["worker_crash"]
    assert 'troubled.py", line 13 in parse' in result.stderr


def test_a_worker_that_is_killed_as_it_starts_is_not_restarted_for_ever(crawl, spider, tmp_path):
    spider.write_text("import os; os.kill(os.getpid(), 9)")
    (kept := tmp_path / "pages.jsonl").write_text("{}\n")

    result = crawl("--spider", spider, "-o", kept)

    assert (result.status, kept.read_text()) == (1, "{}\n")
    assert "Error: Signal 9 has killed a worker 3 times" in result.stderr


@pytest.mark.parametrize("name", ["seeds.txt", "troubled.py"])
def test_an_input_is_never_overwritten(crawl, spider, tmp_path, name):
    (tmp_path / "seeds.txt").write_text("http://127.0.0.1:1/\n")
    before = (tmp_path / name).read_text()

    result = crawl("--from-file", "seeds.txt", "--spider", spider, "-o", name)

    assert (result.status, "would be overwritten" in result.stderr) == (1, True)
    assert (tmp_path / name).read_text() == before


def test_a_crawl_whose_first_pages_are_gone_does_not_resume(crawl, make_site, spider, tmp_path):
    site = make_site(tree(30, fan_out=1))
    arguments = (site.url("/0"), "--spider", spider, "--state", "state", "-o", "pages.jsonl")
    crawl(*arguments, CLOSESPIDER_PAGECOUNT=5)
    (tmp_path / "pages.jsonl").unlink()

    result = crawl(*arguments)

    assert (result.status, "and they are gone" in result.stderr) == (1, True)


def test_resuming_into_another_file_names_the_first(crawl, make_site, spider, tmp_path):
    site = make_site(tree(30, fan_out=1))
    arguments = (site.url("/0"), "--spider", spider, "--state", "state", "-o")
    crawl(*arguments, "first.jsonl", CLOSESPIDER_PAGECOUNT=5)

    result = crawl(*arguments, "second.jsonl")

    assert f"earlier pages stay in {tmp_path.resolve() / 'first.jsonl'}" in result.stderr
