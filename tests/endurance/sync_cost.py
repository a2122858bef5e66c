"""Measures what it costs that the broker of `up` and Compose syncs each write to disk.

python -m tests.endurance.sync_cost
"""

import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from longline.local.servers.kafka import SYNCED, KafkaServer
from tests.support.side_by_side import own_cluster
from tests.support.site import Site

_PAGES, _PAGE_BYTES, _COMMANDS, _ROUNDS = 1_500, 170_000, 100, 4


def pages_a_second(cluster, site, name):
    cluster.crawl(*(site.url(f"/{n}") for n in range(_PAGES)), crawlid=name)
    finished = cluster.finished(name)
    cluster.pages.clear()
    assert finished["pages"] == _PAGES
    return _PAGES / (finished["finished_at"] - finished["started_at"])


def milliseconds_a_write(cluster):
    started = time.perf_counter()
    for _ in range(_COMMANDS):
        cluster.send({"crawlid": "idle", "spiderid": "nobody", "url": "http://site.test/"})
    return (time.perf_counter() - started) * 1000 / _COMMANDS


if __name__ == "__main__":
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="longline-sync-")))
        site, figures = stack.enter_context(closing(Site(default="x" * _PAGE_BYTES))), {}
        for name, properties in {"unsynced": {}, "synced": SYNCED}.items():
            broker = stack.enter_context(KafkaServer(folder / name, properties=properties))
            cluster = stack.enter_context(own_cluster(broker.hosts, folder / name)).start()
            stack.callback(cluster.services.clear)  # Closing would print every log.
            stack.callback(lambda c=cluster: [service.kill() for service in c.services])
            figures[name] = cluster, [], []
        for number in range(_ROUNDS):
            for cluster, rates, delays in figures.values():
                rates.append(pages_a_second(cluster, site, str(number)))
                delays.append(milliseconds_a_write(cluster))
        for name, (_, rates, delays) in figures.items():
            rate, delay = statistics.median(rates[1:]), statistics.median(delays[1:])
            print(f"{name}: {rate:.0f} pages/s, {delay:.1f} ms to write a command")
            print(f"  each round's pages/s, the first a warm-up: {[round(r) for r in rates]}")
