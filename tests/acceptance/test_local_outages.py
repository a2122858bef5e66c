"""`longline crawl` while a site is down: what it says, what it keeps, and `--retry`."""

import signal

import psutil
import pytest

from tests.support.commands import longline
from tests.support.faults import Held, tree, urls_of
from tests.support.local import end, json_lines
from tests.support.outage import (
    ALL_DOWN,
    BAD_GATEWAY,
    HEALTHY,
    LOST,
    PARTLY_DOWN,
    WHOLE,
    guide_commands,
    outcomes,
    recover,
)
from tests.support.site import html
from tests.support.waiting import wait_for

OLD = b'{"url": "last night"}\n{"without": "a line break"}'
NIGHTLY = ("--depth", 2, "-o", "corpus.jsonl")
SAVING = (*NIGHTLY, "--state", "state")
HASTY = ("--patience", 0)
RETRY = ("--state", "state", "--retry")
SPIDER = """
import scrapy

class Own(scrapy.Spider):
    name = "own"
    custom_settings = {"HTTPERROR_ALLOW_ALL": True}

    async def start(self):
        yield scrapy.Request(self.seed)

    def parse(self, response):
        yield {"url": response.url, "status_code": response.status}
        yield from response.follow_all(css="a")
"""


@pytest.fixture
def corpus(tmp_path):
    (path := tmp_path / "corpus.jsonl").write_bytes(OLD)
    yield path
    assert not list(tmp_path.rglob(".*.longline"))


@pytest.fixture(params=["link", "own"])
def seeds(request, tmp_path):
    """The arguments that crawl a site, with a built-in spider and with a custom one."""
    (tmp_path / "own.py").write_text(SPIDER)
    if request.param == "link":
        return lambda site: [site.url()]
    return lambda site: ["--spider", "own.py", "-a", f"seed={site.url()}"]


def saved(site, path):
    return outcomes(site, json_lines(path.read_bytes()))


def test_a_night_of_502s_keeps_the_corpus_and_a_good_night_replaces_it(
    crawl, make_site, corpus, seeds, tmp_path
):
    site, real = make_site(ALL_DOWN), corpus.rename(tmp_path / "real.jsonl")
    corpus.symlink_to(real.name)
    real.chmod(0o640)

    bad = crawl(*seeds(site), *NIGHTLY, *HASTY, "--workers", 2)

    assert (bad.status, corpus.read_bytes()) == (1, OLD)
    assert "statuses: 5xx: 1; retryable: 1" in bad.stderr
    assert f"no good page. {real} is unchanged" in bad.stderr
    recover(site)

    good = crawl(*seeds(site), *NIGHTLY, "--workers", 2)

    assert (good.status, saved(site, real)) == (0, WHOLE)
    assert (corpus.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)


def test_workers_that_write_or_restart_as_the_corpus_is_replaced_lose_nothing(
    begin, make_site, corpus
):
    site = make_site(tree(300))
    site.pages["/299"] = last = Held("")
    process = begin(site.url("/0"), "--depth", 9, "-o", corpus, "--workers", 2, "--rate", 150)
    wait_for(lambda: not corpus.read_bytes().startswith(OLD) and site.fetches("/299"), 60)

    next(c for c in psutil.Process(process.pid).children() if "crawler" in c.cmdline()).kill()
    last.release()

    assert process.wait(60) == 0
    assert sorted(page["url"] for page in json_lines(corpus.read_bytes())) == urls_of(site)


def test_kills_before_the_first_good_page_keep_the_corpus_and_lose_no_record(
    begin, crawl, make_site, corpus, tmp_path
):
    site = make_site({"/": (home := Held("home"))})
    arguments, held = (site.url("/missing"), site.url(), *SAVING), tmp_path / "state" / "held.jsonl"
    moments = [
        (held.exists, signal.SIGKILL),
        (lambda: held.exists() and held.read_bytes(), signal.SIGKILL),
        (lambda: site.fetches("/"), signal.SIGKILL),
    ]
    for patience, (has_come, number) in enumerate(moments, 100):
        site.hits.clear()
        process = begin(*arguments, "--patience", patience)
        wait_for(has_come, 60)
        end(process, number)
        assert corpus.read_bytes() == OLD
    home.release()

    assert crawl(*arguments).status == 0
    assert (saved(site, corpus), held.exists()) == ([("/", 200), ("/missing", 404)], False)


@pytest.mark.parametrize("timeout", [600, 0], ids=["afresh", "incremental"])
@pytest.mark.long
def test_an_earlier_nights_pages_do_not_make_a_bad_night_good(crawl, make_site, corpus, timeout):
    site = make_site(HEALTHY)
    corpus.unlink()
    assert crawl(site.url(), *SAVING, DUPEFILTER_TIMEOUT=timeout).status == 0
    site.pages, before = ALL_DOWN, corpus.read_bytes()

    for _ in range(2):
        assert crawl(site.url(), *SAVING, *HASTY, DUPEFILTER_TIMEOUT=timeout).status == 1
        assert corpus.read_bytes()[: None if timeout else len(before)] == before
    recover(site)

    assert crawl(*RETRY).status == 0
    assert saved(site, corpus) == (WHOLE if timeout else sorted([*WHOLE, ("/", 200)]))


def test_a_log_says_which_site_is_awaited_and_resuming_can_change_the_patience(
    begin, crawl, make_site, corpus
):
    site = make_site(ALL_DOWN)
    process = begin(site.url(), *SAVING, "--patience", 600)

    line = process.stderr.readline().decode()

    assert f"waiting up to 10 min more for {site.origin} (it answers 502)\n" in line
    assert (end(process, signal.SIGINT), corpus.read_bytes()) == (130, OLD)
    assert (crawl(site.url(), *SAVING, *HASTY).status, corpus.read_bytes()) == (1, OLD)


def test_the_guide_leads_from_a_result_with_holes_to_a_whole_one(make_site, corpus, tmp_path):
    site = make_site(PARTLY_DOWN)
    first, retry = guide_commands("With `longline crawl`", site)
    settings = {"QUEUE_WINDOW": 0, "HOST_DOWN_AFTER": 2}

    holed = longline(*first, settings=settings, cwd=tmp_path)

    assert f"To fetch 3 URLs again: longline {' '.join(retry)}\n" in holed.stderr
    recover(site)

    whole = longline(*retry, settings=settings, cwd=tmp_path)

    assert (whole.returncode, "retryable: 0" in whole.stderr) == (0, True)
    assert (saved(site, corpus), sorted(site.paths())) == (WHOLE, LOST)
    again = longline(*retry, settings=settings, cwd=tmp_path)
    assert (again.returncode, again.stderr, saved(site, corpus)) == (
        0,
        "Nothing to retry.\n",
        WHOLE,
    )


@pytest.mark.long
def test_each_retry_supersedes_the_last_even_once_the_crawl_is_archived(
    crawl, make_site, corpus, seeds
):
    site = make_site(PARTLY_DOWN)
    arguments = (*seeds(site), *SAVING, *HASTY, "-sDUPEFILTER_TIMEOUT=0.01", "-sCRAWL_RETENTION=0")
    first = crawl(*arguments)
    holed = saved(site, corpus)

    still_down = crawl(*arguments, "--retry")

    assert saved(site, corpus) == holed
    assert [failure["url"] for failure in still_down.failures] == [site.url("/c")]
    assert still_down.failures[0]["record_id"] != first.failures[0]["record_id"]
    recover(site)

    back = crawl(*RETRY)

    assert (back.status, back.failures, saved(site, corpus)) == (0, [], WHOLE)
    assert sorted(site.paths()) == LOST


def test_a_retry_replaces_a_kept_corpus_with_all_that_the_crawl_got(crawl, make_site, corpus):
    site = make_site(ALL_DOWN)
    assert crawl(site.url("/missing"), site.url(), *SAVING, *HASTY).status == 1
    assert (crawl(*RETRY).status, corpus.read_bytes()) == (1, OLD)
    recover(site)

    assert (crawl(*RETRY).status, saved(site, corpus)) == (0, WHOLE)
    assert not site.fetches("/missing")


@pytest.mark.long
def test_an_interrupted_retry_resumes(begin, crawl, make_site, corpus):
    site = make_site(PARTLY_DOWN)
    crawl(site.url(), *SAVING, *HASTY)
    recover(site)
    site.pages["/b1"] = leaf = Held("leaf")
    for _ in range(2):
        site.hits.clear()
        process = begin(*RETRY)
        wait_for(lambda: site.fetches("/b1"), 60)
        end(process, signal.SIGKILL)
    leaf.release()

    result = crawl(*RETRY)

    assert (result.status, result.failures, saved(site, corpus)) == (0, [], WHOLE)
    assert set(site.paths()) <= set(LOST)


@pytest.mark.long
def test_a_retry_covers_every_crawl_of_a_file_of_commands(crawl, make_site, corpus, tmp_path):
    down, up = make_site(PARTLY_DOWN), make_site({"/": "up"})
    commands = [f'{{"url": "{site.url()}", "crawlid": "{site.address}"}}' for site in (down, up)]
    crawl("--from-file", "-", *SAVING, *HASTY, stdin="\n".join(commands).encode())
    recover(down)

    assert crawl(*RETRY).status == 0
    assert (saved(down, corpus), up.paths()) == ([*WHOLE, (up.url(), 200)], ["/"])


@pytest.mark.parametrize(("cap", "lost"), [(3, 2), (4, 1)])
def test_urls_that_a_page_cap_keeps_from_a_retry_are_an_error_and_keep_their_records(
    crawl, make_site, corpus, cap, lost
):
    site = make_site({"/": html("/a", "/b")}, default=BAD_GATEWAY)
    crawl(site.url(), *SAVING, *HASTY, "--max-pages", cap)
    site.default = "back"

    result = crawl(*RETRY)

    assert (result.status, f"{lost} retryable URL" in result.stderr) == (1, True)
    assert sorted(status for _, status in saved(site, corpus)) == [200] * (3 - lost) + [502] * lost


def test_a_retry_that_cannot_be_is_an_error_that_changes_nothing(
    begin, crawl, make_site, corpus, tmp_path
):
    def error(*arguments):
        files = [*tmp_path.glob("*.jsonl"), *tmp_path.glob("state/*.json*")]
        before = [path.read_bytes() for path in files], sorted(tmp_path.iterdir())
        message = longline("crawl", "--retry", *arguments, settings={}, cwd=tmp_path).error
        assert ([path.read_bytes() for path in files], sorted(tmp_path.iterdir())) == before
        return message

    site = make_site({"/": (home := Held(BAD_GATEWAY))})
    assert "needs the --state" in error(*NIGHTLY)
    assert "no finished crawl" in error(*SAVING)
    process = begin(site.url(), *SAVING)
    wait_for(site.fetches, 60)
    end(process, signal.SIGKILL)
    assert "has not finished" in error(*SAVING)
    site.pages = PARTLY_DOWN
    home.release()
    crawl(site.url(), *SAVING, *HASTY)

    assert "other seeds or options" in error(site.url("/a"), *SAVING)
    assert "other seeds or options" in error("--state", "state", "--depth", 3)
    corpus.unlink()
    assert "Say where with -o" in error("--state", "state")


def test_an_errbacks_item_is_no_reason_to_replace_the_corpus(crawl, make_site, corpus, tmp_path):
    spider = SPIDER.replace("(self.seed)", "(self.seed, errback=self.failed)")
    errback = "    def failed(self, _):\n        yield {'down': 1}\n"
    (tmp_path / "own.py").write_text(spider.replace("True", "False") + errback)
    site = make_site(ALL_DOWN)

    result = crawl("--spider", "own.py", "-a", f"seed={site.url()}", *NIGHTLY, *HASTY)

    assert "1 item" in result.stderr
    assert (result.status, corpus.read_bytes()) == (1, OLD)
