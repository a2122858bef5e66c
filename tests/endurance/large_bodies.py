"""Sends one worker the largest bodies that it takes, from many domains at once, beside small pages.

    python -m tests.endurance.large_bodies --domains 250

It checks that each URL has its result, that each body is whole, that the worker stays under 1 GB
and answers its health check promptly, and that small pages keep coming.
"""

import argparse
import base64
import gzip
import random
import resource
import threading
import time
from collections import Counter
from contextlib import closing
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.endurance.rig import mishaps, own_cluster
from tests.support.name_server import NameServer
from tests.support.site import Site

SIZE = 30_000_000
_MOST_BYTES, _LONGEST_STALL, _LONGEST_SMALL_GAP = 1_000_000_000, 3, 6
_HTML = "Content-Type: text/html; charset=utf-8"


@cache
def _body(kind):
    """Its headers, the bytes that are sent, and those that they stand for."""
    if kind == "file":
        return "Content-Type: application/pdf", (data := random.Random(1).randbytes(SIZE)), data
    text = {
        "packed": b"<p>" + b"word " * (SIZE // 5),
        "escapes": b"<p>" + b"\xff" * SIZE,
        "tags": b"<a href=/small>" + b"<b>x" * (SIZE // 4),
        "links": b"<a href=/small>x</a>" * (SIZE // 20),
    }[kind]
    return f"{_HTML}\r\nContent-Encoding: gzip", gzip.compress(text, 6), text


def _answer(hit):
    kind = hit.path[1:].partition("?")[0]
    if kind == "small":
        return "small"
    if kind == "endless":
        hit.stream.write(b"HTTP/1.1 200 OK\r\nContent-Type: video/mp4\r\n\r\n")
        for _ in range(100):
            hit.stream.write(memoryview(_body("file")[1])[:1_000_000])
        return None
    headers, data, _ = _body(kind)
    hit.stream.write(
        f"HTTP/1.1 200 OK\r\n{headers}\r\nContent-Length: {len(data)}\r\n\r\n".encode()
    )
    hit.stream.write(data)
    return None


class Figures(NamedTuple):
    bodies: int
    peak_bytes: int
    longest_stall: float
    longest_small_gap: float
    seconds: float
    problems: list[str]

    def __str__(self):
        figures = (
            f"{self.bodies} large bodies in {self.seconds:.0f} s; the worker's peak was "
            f"{self.peak_bytes / 1e6:.0f} MB, its longest stall {self.longest_stall:.1f} s, and "
            f"the longest gap between small pages {self.longest_small_gap:.1f} s"
        )
        return "\n".join([*self.problems[:30], figures])


def _is_whole(page, kind):
    data = _body(kind)[2]
    if page["body_encoding"] == "base64":
        return base64.b64decode(page["body"]) == data
    return page["body"] == data.decode(errors="replace")


def run(cluster, counts):
    """`counts` says how many domains send each kind of body."""
    for kind in counts.keys() - {"endless"} | {"file"}:
        _body(kind)
    with closing(NameServer()) as dns, closing(Site(default=_answer)) as site:
        kinds = {
            f"{dns.name(f'{kind}-{n}.test', site)}/{kind}": kind
            for kind, count in counts.items()
            for n in range(count)
        }
        cluster.start(DNS_SERVERS=dns.address)
        small = dns.name("small.test", site)
        cluster.ask(action="domain-update", domain="small.test", hits=10, window=1)
        cluster.crawl(*(f"{small}/small?{n}" for n in range(20_000)), crawlid="small")
        figures = _crawl(cluster, kinds)
        times = [hit.time for hit in site.hits if "?" in hit.path] + [time.monotonic()]
    gap = max(later - earlier for earlier, later in pairwise(times))
    figures = figures._replace(longest_small_gap=gap)
    limits = {
        "the worker took too much memory": figures.peak_bytes > _MOST_BYTES,
        "the worker stood still": figures.longest_stall > _LONGEST_STALL,
        "small pages were held up": gap > _LONGEST_SMALL_GAP,
    }
    figures.problems.extend(mishaps(cluster) + [text for text, is_so in limits.items() if is_so])
    return figures


def _crawl(cluster, kinds):
    (worker,), stalls, peaks, is_over = cluster.running("crawler"), [0], [0], threading.Event()

    def watch():
        while not is_over.wait(0.05):
            asked = time.monotonic()
            worker.get("/livez")
            stalls.append(time.monotonic() - asked)
            peaks.append(psutil.Process(worker.pid).memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    started, urls = time.monotonic(), random.Random(1).sample(list(kinds), len(kinds))
    cluster.crawl(*urls, crawlid="large", maxdepth=1, deny_regex=["small"])
    results, problems = Counter(), []

    def has_all():
        for page in cluster.pages:
            if kind := kinds.get(page["url"]):
                results[page["url"]] += 1
                problems.extend([f"{page['url']} is not whole"] * (not _is_whole(page, kind)))
        cluster.pages.clear()
        is_finished = cluster.replies_with(action="finished", crawlid="large")
        return is_finished and len(results) >= is_finished[0]["pages"]

    try:
        cluster.until(has_all, 60 + 3 * len(kinds), "the large bodies")
    finally:
        is_over.set()
    seconds = time.monotonic() - started
    cluster.read_to_end()
    reasons = {failure["url"]: failure["reason"] for failure in cluster.failures}
    for url, kind in kinds.items():
        expected = {"endless": (0, "too_large"), "links": (1, "too_many_links")}.get(
            kind, (1, None)
        )
        if (got := (results[url], reasons.get(url))) != expected:
            problems.append(f"{url} gave {got}, not {expected}")
    return Figures(
        len(kinds), max(*peaks, _high_water(worker.pid)), max(stalls), 0, seconds, problems
    )


def _high_water(pid):
    """Linux knows the true peak, which samples can miss."""
    status = Path(f"/proc/{pid}/status")
    return (
        int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 if status.exists() else 0
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--domains", type=int, default=250, help="for each kind")
    parser.add_argument(
        "--kinds", default="file,packed,endless", help="also escapes, tags and links"
    )
    options = parser.parse_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 20_000), most_files))
    with own_cluster() as (own, _, _):
        print(report := run(own, dict.fromkeys(options.kinds.split(","), options.domains)))
    raise SystemExit(bool(report.problems))
