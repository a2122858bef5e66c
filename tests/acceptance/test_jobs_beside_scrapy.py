"""Histories of several jobs, each played under plain Scrapy, `longline crawl` and a cluster."""

import shutil
import signal
import subprocess
import sys

import pytest

from tests.support.cluster import LONGLINE, clean_environment
from tests.support.jobs import PROJECT, outcome, paths_in_feeds, saved
from tests.support.local import end
from tests.support.monitors import monitored_cluster
from tests.support.site import Reply
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.long, pytest.mark.timeout(300)]


class UnderScrapy:
    """Runs one job at a time. What a job leaves is in `out / "job"`."""

    command = (sys.executable, "-m", "scrapy", "crawl")

    def __init__(self, out):
        self.out, self.folder, self.process = out, out / "job", None
        out.mkdir()

    def start(self, spider, *options, **arguments):
        given = [f"-a{name}={value}" for name, value in (arguments | {"tag": "job"}).items()]
        environment = clean_environment(
            JOBS_OUT=self.out, LOG_LEVEL="WARNING", ALLOWED_NETWORKS="127.0.0.0/8"
        )
        command = [*self.command, spider, *options, *given]
        self.process = subprocess.Popen(command, cwd=PROJECT, env=environment)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)

    def wait(self):
        self.process.wait(120)

    def close(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class UnderCrawl(UnderScrapy):
    command = (*LONGLINE, "crawl", "--rate=0", "-o/dev/null", "--spider")


class OnCluster(UnderScrapy):
    def __init__(self, out, cluster):
        super().__init__(out)
        self.cluster, self.count = cluster, 0
        self.add_worker()

    def add_worker(self):
        self.process = self.cluster.add_worker("--all-spiders", cwd=PROJECT, JOBS_OUT=self.out)

    def start(self, spider, **arguments):
        self.count += 1
        self.cluster.crawl(crawlid="job", spiderid=spider, args=arguments | {"tag": "job"})

    def stop(self):
        self.cluster.ask(action="stop", crawlid="job")

    def wait(self):
        self.cluster.finished("job", count=self.count, timeout=120)

    def close(self):
        """Its cluster ends the worker."""


@pytest.fixture
def ways(kafka_hosts, tmp_path):
    with monitored_cluster(kafka_hosts, tmp_path, LEASE_TIMEOUT=3) as cluster:
        made = [
            UnderScrapy(tmp_path / "scrapy"),
            UnderCrawl(tmp_path / "crawl"),
            OnCluster(tmp_path / "cluster", cluster),
        ]
        yield made
        for way in made:
            way.close()


def run(way, spider, **arguments):
    way.start(spider, **arguments)
    way.wait()
    return outcome(way.folder)


def test_a_job_that_is_sent_three_times_runs_afresh_with_a_limit_of_its_own(ways, make_site):
    origin = make_site(default="x").origin

    plain, *others = [[run(w, "plain", origin=origin, count="20") for _ in "123"] for w in ways]

    assert [(each["reason"], len(each["feed"])) for each in plain] == [("finished", 20)] * 3
    assert others == [plain, plain]


def test_a_file_that_failed_or_was_deleted_is_fetched_by_the_next_job(ways, make_site):
    host, origin = make_site(), make_site(default="x").origin

    def history(way):
        for reply in (Reply(status=404), "file", "file again"):
            host.default = reply
            shutil.rmtree(way.out / "store", ignore_errors=True)
            way.start("files", origin=origin, host=host.origin)
            way.wait()
            closed = saved(way.folder, "end.json")
            stored = [path.read_text() for path in way.out.rglob("*.bin")]
            yield saved(way.folder, "items.json"), stored, closed["reason"], closed["signals"]

    plain, *others = [list(history(way)) for way in ways]

    assert [stored for _, stored, _, _ in plain] == [[], ["file"], ["file again"]]
    assert others == [plain, plain]


def test_a_job_with_files_under_way_stops_when_it_is_told_to(ways, make_site):
    reasons = []
    for way in ways:
        host, site = make_site(default=Reply("file", delay=0.1)), make_site(default="x")
        way.start("files", origin=site.origin, host=host.origin, count="3000", files="10")
        wait_for(lambda h=host: len(h.fetches()) > 20, 60)
        if type(way) is UnderScrapy:
            host.default = "file"  # Scrapy first fetches the files of all the pages that it has.
        way.stop()
        way.wait()

        closed = saved(way.folder, "end.json")
        reasons.append(closed["reason"])
        assert len(saved(way.folder, "items.json")) == closed["signals"].get("item_scraped", 0)
        assert len(site.fetches()) < 3000

    assert reasons == ["shutdown", "shutdown", "stopped"]


def test_a_job_whose_callback_awaits_a_fetch_that_is_held_back_closes_without_it(ways, make_site):
    """Only a cluster has bans. Elsewhere the host's delay holds the fetch back."""
    closings = []
    for way in ways:
        host = make_site(default="x")
        options = ["-sDOWNLOAD_DELAY=600", "-sDOWNLOAD_DELAY_JITTER=0"]
        if isinstance(way, OnCluster):
            site, options = make_site(default="x"), []
            way.cluster.ask(action="blacklist-update", domain=host.address)
        else:
            site = host
        way.start("awaiting", *options, origin=site.origin, host=host.origin)
        wait_for(site.fetches, 60)
        way.stop()
        if type(way) is UnderScrapy:  # It would wait for the fetch, until it is told again.
            wait_for(lambda w=way: w.stop() or w.process.poll() is not None, 60)
        way.wait()
        closings.append("/" in host.paths())

    assert closings == [False] * 3
    assert [outcome(way.folder)["feed"] for way in ways[1:]] == [[], []]


def test_feeds_after_two_deaths_are_those_of_a_job_that_had_none(ways, make_site, tmp_path):
    plain, crawl, cluster = ways
    plain.start("long", origin=make_site(default="x").origin)
    plain.wait()

    site, state = make_site(default=Reply("x", delay=0.02)), f"--state={tmp_path / 'state'}"
    for fetches in (150, 250):  # Not while a batch of 100 is appended, which may repeat it.
        crawl.start("long", state, origin=site.origin)
        wait_for(lambda n=fetches: len(site.fetches()) > n, 60)
        end(crawl.process, signal.SIGKILL)
    crawl.start("long", state, origin=site.origin)
    crawl.wait()

    site = make_site(default=Reply("x", delay=0.02))
    cluster.start("long", origin=site.origin)
    for fetches in (150, 250):
        wait_for(lambda n=fetches: len(site.fetches()) > n, 60)
        cluster.process.kill()
        cluster.add_worker()
    cluster.wait()

    ends = [(paths_in_feeds(w.folder), saved(w.folder, "end.json")["reason"]) for w in ways]
    assert ends == [([list(range(301))] * 2, "finished")] * 3


@pytest.mark.parametrize(
    "setting",
    [
        "ROBOTSTXT_PARSER=jobs_project.spiders.Forbidding",
        "DOWNLOADER_CLIENTCONTEXTFACTORY=scrapy.core.downloader.contextfactory."
        "BrowserLikeContextFactory",
        "DNS_TIMEOUT=5",
        "LOG_FORMAT=%(message)s",
    ],
)
def test_a_setting_that_scrapy_takes_and_longline_cannot_is_refused(setting, make_site, tmp_path):
    site, name = make_site(default="x"), setting.partition("=")[0]
    given = [f"-s{setting}", "-sROBOTSTXT_OBEY=1", f"-aorigin={site.origin}", "-atag=job"]
    place = {"cwd": PROJECT, "env": clean_environment(JOBS_OUT=tmp_path), "timeout": 60}

    subprocess.run([*UnderScrapy.command, "plain", *given], **place, check=True)
    assert len(outcome(tmp_path / "job")["feed"]) == (0 if name == "ROBOTSTXT_PARSER" else 3)

    site.hits.clear()
    for command in (UnderCrawl.command, (*LONGLINE, "crawler", "--spider")):
        ended = subprocess.run([*command, "plain", *given], **place, capture_output=True, text=True)
        assert (ended.returncode, name in ended.stderr, site.hits) == (1, True, [])
