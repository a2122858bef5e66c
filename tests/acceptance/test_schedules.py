"""A schedule repeats its commands: each turn once, and never beside the run before."""

import itertools
import signal
import time
from contextlib import closing

import pytest

from tests.support.side_by_side import begun, own_cluster, side_by_side  # noqa: F401
from tests.support.site import Reply, html
from tests.support.tracking import TaggingSite
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def shared_cluster(kafka_hosts, tmp_path_factory):
    with own_cluster(kafka_hosts, tmp_path_factory.mktemp("schedules")) as cluster:
        cluster.settings |= {"FINISH_GRACE": "0", "DUPEFILTER_TIMEOUT": "0.5"}
        second = cluster.spawn("redis-monitor")
        cluster.start()
        second.wait_until_ready()
        yield cluster


def runs_of(case, count):
    return [case.finished(run=number) for number in range(1, count + 1)]


def pages_of(case, run):
    crawlid = case.finished(run=run)["crawlid"]
    return case.cluster.page_urls(crawlid=crawlid, run=run)


def assert_stays_quiet(site):
    """For longer than any of these schedules' intervals. A fetch under way may still come."""
    time.sleep(0.3)
    before = len(site.hits)
    time.sleep(1.6)
    assert len(site.hits) == before


@side_by_side
def test_each_turn_is_a_whole_crawl_until_stop(case):
    site = case.site({"/": html("/a"), "/a": ""})
    case.crawl(site.url(), maxdepth=1, schedule=1)
    yield
    events = runs_of(case, 3)
    assert [event["pages"] for event in events] == [2, 2, 2]
    assert pages_of(case, 1) == pages_of(case, 3) == [site.url(), site.url("/a")]
    assert events[2]["started_at"] > events[0]["started_at"] + 1.9
    assert case.ask("stop")["total_schedules"] == 1
    assert_stays_quiet(site)


@side_by_side
def test_a_turn_waits_for_the_run_before_and_missed_turns_become_one(case):
    delays = iter([3.5])
    site = case.site({"/": lambda _: Reply("", delay=next(delays, 0))})
    case.crawl(site.url(), schedule=1)
    yield
    events = runs_of(case, 4)
    case.ask("stop")
    assert all(a["finished_at"] <= b["started_at"] for a, b in itertools.pairwise(events))
    assert events[3]["started_at"] > events[1]["started_at"] + 0.7


@side_by_side
def test_commands_add_to_a_schedule_and_replace_those_with_the_same_seeds(case):
    site = case.site({"/a": "", "/b": ""})
    case.crawl(site.url("/a"), schedule=3600, attrs={"v": 1}, more=True)
    case.crawl(site.url("/b"), schedule=3600)
    yield
    assert pages_of(case, 1) == [site.url("/a"), site.url("/b")]
    case.crawl(site.url("/a"), schedule=1, attrs={"v": 2})
    assert pages_of(case, 3) == [site.url("/a"), site.url("/b")]
    assert site.url("/a") in case.cluster.page_urls(run=3, attrs={"v": 2})
    case.ask("stop")


@side_by_side
def test_a_tracked_schedule_publishes_each_change_in_one_run(case):
    site = case.stack.enter_context(closing(TaggingSite({"/": "1"})))
    case.crawl(site.url(), schedule=1, track=True)
    yield
    case.finished(run=2)
    site.pages["/"] = "2"

    def changes():
        return [(p["change"], p["run"]) for p in case.cluster.pages if p["url"] == site.url()]

    _, (_, run) = case.cluster.until(lambda: len(changes()) > 1 and changes())
    assert case.finished(run=run + 1)["changes"]["same"] == 1
    assert changes() == [("new", 1), ("changed", run)]
    case.ask("reset")


@side_by_side
def test_pause_holds_the_turns_even_between_runs(case):
    site = case.site({"/": ""})
    case.crawl(site.url(), schedule=1)
    yield
    case.finished(run=1)
    assert case.ask("pause")["total_crawls"] == 1
    assert_stays_quiet(site)
    before = len(site.fetches())
    assert case.ask("resume")["total_crawls"] == 1
    wait_for(lambda: len(site.fetches()) > before + 1)
    case.ask("stop")


@side_by_side
def test_a_deadline_ends_the_schedule(case):
    site, deadline = case.site({"/": ""}), int(time.time()) + 4
    case.crawl(site.url(), schedule=1, expires=deadline)
    yield
    case.finished(run=2)
    wait_for(lambda: time.time() > deadline + 0.5)
    assert_stays_quiet(site)
    assert "total_schedules" not in case.ask("stop")


@side_by_side
def test_failures_name_their_run(case):
    site = case.site({"/robots.txt": "User-agent: *\nDisallow: /"})
    case.crawl(site.url(), schedule=1)
    yield
    case.finished(run=2)
    case.ask("stop")
    assert [f["run"] for f in case.cluster.failures if f["url"] == site.url()][:2] == [1, 2]


JOB = """
import scrapy

class Job(scrapy.Spider):
    name = "job"

    async def start(self):
        yield scrapy.Request(self.url)

    def parse(self, response):
        yield {"text": response.text}
"""


def test_a_jobs_turns_start_once_each_while_monitors_die_and_freeze(cluster, make_site, tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    counter = itertools.count(1)
    site = make_site({"/": lambda _: str(next(counter))})
    cluster.start(spider=tmp_path / "job.py", FINISH_GRACE="0", LEASE_TIMEOUT="3")
    spare = cluster.spawn("redis-monitor").wait_until_ready()
    cluster.crawl(spiderid="job", args={"url": site.url()}, schedule=1)
    cluster.finished(run=2)
    cluster.running("redis-monitor")[0].kill()
    spare.send_signal(signal.SIGSTOP)
    time.sleep(4)
    frozen_until = time.time()
    spare.send_signal(signal.SIGCONT)

    def since():
        return {
            e["run"]
            for e in cluster.replies_with(action="finished")
            if e["started_at"] > frozen_until
        }

    first = min(cluster.until(since))
    events = [cluster.finished(run=number) for number in range(1, first + 3)]
    cluster.ask(action="stop", crawlid="c")
    assert [(event["seeds"], event["items"]) for event in events] == [(1, 1)] * len(events)
    texts = {item["run"]: item["text"] for item in cluster.pages}
    assert [texts[event["run"]] for event in events] == [str(event["run"]) for event in events]
    assert events[-1]["started_at"] > frozen_until + 1
