"""Many one-page jobs through one worker: its memory, and a job's cost beside a Scrapy process's."""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from tests.support import servers
from tests.support.cluster import clean_environment
from tests.support.jobs import PROJECT
from tests.support.monitors import monitored_cluster
from tests.support.site import Site

ROUNDS, MOST_GROWTH = 10, 10_000_000


def cost_of_a_process(site, out):
    """The CPU seconds of one `scrapy crawl`."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "scrapy", "crawl", "plain", f"-aorigin={site.origin}"]
    environment = clean_environment(JOBS_OUT=out)
    subprocess.run([*command, "-acount=1", "-LERROR"], cwd=PROJECT, env=environment, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def run(cluster, site, out, count):
    """Returns whether every job gave its item, and memory stayed level."""
    process_cost = statistics.median(cost_of_a_process(site, out) for _ in range(3))
    worker = psutil.Process(cluster.add_worker("--spider=plain", cwd=PROJECT, JOBS_OUT=out).pid)
    sizes, cpu, started = [], sum(worker.cpu_times()[:2]), time.monotonic()
    for done in range(0, count, count // ROUNDS):
        names = [f"job-{number}" for number in range(done, done + count // ROUNDS)]
        given = {"origin": site.origin, "count": "1"}
        cluster.send(
            *({"crawlid": n, "spiderid": "plain", "args": given | {"tag": n}} for n in names)
        )
        for name in names:
            cluster.until(lambda n=name: cluster.replies_with(action="finished", crawlid=n), 120)
        sizes.append(worker.memory_info().rss)
    cpu, seconds = sum(worker.cpu_times()[:2]) - cpu, time.monotonic() - started
    items = sum(reply["items"] for reply in cluster.replies_with(action="finished"))
    print(f"{items:,} items from {count:,} jobs in {seconds:.0f} s")
    print(f"CPU: {cpu / count * 1000:.0f} ms a job, {process_cost * 1000:.0f} ms a `scrapy crawl`")
    print("Memory after each tenth, in MB:", *(f"{size / 1e6:.0f}" for size in sizes))
    half = ROUNDS // 2
    return items == count and max(sizes[half:]) < max(sizes[:half]) + MOST_GROWTH


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1_000)
    count = parser.parse_args().jobs // ROUNDS * ROUNDS
    with tempfile.TemporaryDirectory() as name, closing(Site(default="page")) as site:
        folder = Path(name)
        with (
            servers.kafka_server(folder / "kafka") as kafka,
            monitored_cluster(kafka.hosts, folder) as cluster,
        ):
            is_level = run(cluster, site, folder, count)
            while cluster.services:  # Closing would print every log.
                cluster.services.pop().kill()
    return 0 if is_level else 1


if __name__ == "__main__":
    sys.exit(main())
