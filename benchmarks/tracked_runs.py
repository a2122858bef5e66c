"""Crawls one site without tracking and then twice with it, and measures each run."""

import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from benchmarks.backends import Backends
from benchmarks.cluster import CRAWL, LOOPBACK_ONLY, MeasuredCluster, running_cluster
from benchmarks.meter import WORKER, Meter
from benchmarks.result import Result
from benchmarks.topics import Message
from benchmarks.web import Web
from benchmarks.workloads import Workload

LOGGED = "access_log sizes.log sizes; open_file_cache off;"
"""The workload's directives must have these. With its cache, nginx would not see an edit."""

_SETTINGS = {**LOOPBACK_ONLY, "QUEUE_WINDOW": "0", "DOMAIN_CONCURRENCY": "64", "FINISH_GRACE": "0"}
_BYTES_SENT = "KB sent"


@dataclass(frozen=True)
class _MeasuredRun:
    """One crawl of the site."""

    figures: dict[str, float]
    statuses: Counter[int]
    """As nginx logged them."""
    changes: dict[str, str | None]
    """By the URL of each record that is no error page."""
    event: Message
    stored_bytes: int
    """What Redis held as it ended, with its duplicate filter."""


def compare_runs(
    workload: Workload, edit: Callable[[], list[str]], backends: Backends, *, warm_up: bool
) -> Iterator[Result]:
    """`edit` changes some pages between the tracked runs, and returns each as a seed is written."""
    with (
        Web(backends.new_directory(), workload) as web,
        running_cluster(backends, _SETTINGS, 1) as cluster,
    ):
        site = _CrawledSite(cluster, web, workload)
        if warm_up:
            site.crawl("warm-up")
        untracked = site.crawl("untracked")
        pages, empty = len(untracked.changes), site.bytes_without_filters()

        def weigh(stored: int, when: str) -> dict[str, float]:
            return {f"Redis bytes/page {when}": (stored - empty) / pages}

        first = site.crawl("tracked", track=True)
        first.figures.update(weigh(first.stored_bytes, "with the filter"))
        edited = {web.url(seed) for seed in edit()}
        second = site.crawl("tracked", track=True)
        second.figures.update(weigh(second.stored_bytes, "with the filter"))
        second.figures.update(weigh(site.bytes_without_filters(), "after it"))
        own = sum(map(cluster.redis.bytes_of, ("*:memory:*", "*:owners:*")))
        second.figures["Redis bytes/page in the memory's keys"] = own / pages

    for name, run, checks in (
        ("first run", first, {"the pages of an untracked crawl": _is_all_new(first, untracked)}),
        ("second run", second, _second_run_checks(second, edited, pages)),
        ("untracked", untracked, {"any page": pages > 0}),
    ):
        sent = run.figures[_BYTES_SENT]
        share = {_BYTES_SENT: sent, "% of first run": 100 * sent / first.figures[_BYTES_SENT]}
        problems = [f"it did not give {what}" for what, holds in checks.items() if not holds]
        yield Result(workload.name, name, share | run.figures, problems)


def _is_all_new(run: _MeasuredRun, untracked: _MeasuredRun) -> bool:
    return run.changes == dict.fromkeys(untracked.changes, "new")


def _second_run_checks(run: _MeasuredRun, edited: set[str], pages: int) -> dict[str, bool]:
    same = pages - len(edited)
    counts = {"new": 0, "changed": len(edited), "removed": 0, "same": same}
    return {
        "exactly the edited pages": run.changes == dict.fromkeys(edited, "changed"),
        f"the counts {counts}": run.event["changes"] == counts,
        "a 304 for each other page": run.statuses[304] == same,
    }


class _CrawledSite:
    """A workload's site, and a cluster that crawls nothing else."""

    def __init__(self, cluster: MeasuredCluster, web: Web, workload: Workload) -> None:
        self._cluster, self._web, self._workload = cluster, web, workload

    def crawl(self, crawlid: str, *, track: bool = False) -> _MeasuredRun:
        cluster, web, log = self._cluster, self._web, self._web.directory / "sizes.log"
        command = CRAWL | {"crawlid": crawlid, "urls": [*map(web.url, self._workload.seeds)]}
        options = {"maxdepth": 1_000, "scope": "host"}
        log.write_text("")
        cluster.redis.watch_scripts()
        meter = Meter(cluster.pids)
        cluster.topics.send([{**command, **options, "track": track}])
        if not (event := self._finished()):
            raise cluster.failure(f"the {crawlid} crawl did not finish")
        usage = meter.read()
        seconds = time.time() - usage.started
        rows = [[*map(int, line.split())] for line in log.read_text().splitlines()]
        figures = {
            _BYTES_SENT: sum(sent for _, sent, _ in rows) / 1e3,
            "KB of requests": sum(received for *_, received in rows) / 1e3,
            "requests": len(rows),
            "worker CPU s": usage.cpu_seconds[WORKER],
            "Redis CPU s": usage.cpu_seconds["Redis"],
            "wall s": seconds,
            "longest script ms": cluster.redis.longest_script_ms(),
        }
        statuses = Counter(status for status, *_ in rows)
        stored = cluster.redis.stored_bytes()
        changes = {
            record["url"]: record.get("change")
            for record, _ in cluster.topics.read("crawled_firehose")
            if (record["crawlid"], record.get("run")) == (crawlid, event.get("run"))
            and (track or record["status_code"] == 200)
        }
        return _MeasuredRun(figures, statuses, changes, event, stored)

    def bytes_without_filters(self) -> int:
        """What Redis holds once `stop` has dropped the filters, as the dedupe timeout would.

        A short timeout instead would thin them out before they were weighed.
        """
        stop = {"appid": CRAWL["appid"], "uuid": uuid.uuid4().hex, "action": "stop", "all": True}
        self._cluster.topics.send([stop])
        self._cluster.wait_until(lambda: not self._has_filter(), "the filters to go", 60)
        self._cluster.redis.watch_scripts()  # This empties the slow log, which takes memory too.
        return self._cluster.redis.stored_bytes()

    def _has_filter(self) -> bool:
        return any(self._cluster.redis.client.scan_iter("*:seen:*", count=10_000))

    def _finished(self) -> Message | None:
        deadline = time.monotonic() + self._workload.deadline
        while time.monotonic() < deadline:
            self._cluster.check()
            if event := self._cluster.reply_with("action", "finished", 1):
                return event
        return None
