"""A cluster with both monitors and no workers, for the tests of one module to share."""

from contextlib import closing, contextmanager

from tests.support import servers
from tests.support.cluster import Cluster


@contextmanager
def monitored_cluster(kafka_hosts, directory, **settings):
    with (
        servers.redis_server(directory / "redis") as redis,
        closing(Cluster(kafka_hosts, redis.url, directory)) as cluster,
    ):
        yield cluster.start(workers=0, **settings)


@contextmanager
def workers(cluster, count, *arguments, **settings):
    """Workers that are stopped in good order at the end of the block."""
    started = [cluster.spawn("crawler", *map(str, arguments), **settings) for _ in range(count)]
    try:
        yield [worker.wait_until_ready() for worker in started]
    finally:
        for worker in started:
            worker.stop()
        for worker in started:
            print(worker.log[-4_000:])


def of_crawl(records, crawlid):
    return [record for record in records if record["crawlid"] == crawlid]
