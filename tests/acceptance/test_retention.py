"""What is left once crawls have ended."""

import psutil
import pytest

from tests.endurance.web import serve_graph
from tests.support.faults import counts, leftover_keys, totals
from tests.support.waiting import wait_for


@pytest.mark.timeout(240)
@pytest.mark.long
def test_nothing_is_left_of_thousands_of_domains_once_their_timers_have_run_out(cluster):
    cluster.start(
        DUPEFILTER_TIMEOUT=1, CRAWL_RETENTION=2, ROBOTSTXT_CACHE_TIME=3, HOST_DOWN_AFTER=9
    )
    worker = psutil.Process(cluster.running("crawler")[0].pid)
    memory = worker.memory_info().rss

    def connections_to(port):
        return [c for c in worker.net_connections() if c.raddr and c.raddr.port == port]

    with serve_graph(seed=1, hosts=5_000) as graph:
        cluster.crawl(*(graph.url(0, 1, node, "missing") for node in range(5_000)))
        assert counts(cluster.finished(timeout=180)) == totals(seeds=5_000, pages=5_000)

        wait_for(lambda: cluster.redis.dbsize() <= 10, 60)
        assert leftover_keys(cluster.redis) == []
        wait_for(lambda: not connections_to(graph.port), 40)
    assert worker.memory_info().rss - memory < 150e6
