"""Large pages and items arrive whole: in one record, or in parts where the topic takes less."""

import base64
import hashlib
import json
import random
import re
from contextlib import closing
from pathlib import Path

import pytest
from kafka import KafkaConsumer, TopicPartition

from longline import Client
from longline_shared.kafka import clients
from longline_shared.settings import Settings
from tests.support.cluster import APP
from tests.support.commands import longline
from tests.support.side_by_side import own_cluster
from tests.support.site import Reply, Site, html

LIMIT = 500_000
PDF = b"%PDF-1.7\n" + random.Random(1).randbytes(800_000)
LONG = html("/next") + 'é"' * 1_000_000
LINKS = [f"/catalogue/products/{n}" for n in range(12_000)]
PAGES = {
    "/a.pdf": Reply(PDF, headers={"Content-Type": "application/pdf"}),
    "/long": Reply(LONG, headers={"Content-Type": "text/html; charset=utf-8"}),
    "/links": html(*LINKS).ljust(745_000),
    "/small": "small",
}
SPIDER = """
import scrapy

class Own(scrapy.Spider):
    name = "own"

    def parse(self, response):
        yield {"rows": list(range(300_000))}
        yield {"truncated": True, "parts": ["wheel", "axle"]}
"""


@pytest.fixture(scope="module")
def site():
    with closing(Site(PAGES)) as site:
        yield site


@pytest.fixture(scope="module")
def cluster(kafka_hosts, tmp_path_factory):
    """Its firehose exists already, with Kafka's usual limit, as an earlier Longline left it."""
    directory = tmp_path_factory.mktemp("whole-bodies")
    with own_cluster(kafka_hosts, directory) as cluster:
        cluster.parsed = Settings.parse(cluster.settings)
        with closing(clients.open_admin(cluster.parsed)) as cluster.admin:
            old = {
                "num_partitions": 2,
                "replication_factor": 1,
                "configs": {"retention.ms": "7654321"},
            }
            cluster.admin.create_topics({cluster.parsed.topic("crawled"): old})
            (directory / "own.py").write_text(SPIDER)
            yield cluster.start(workers=0)


@pytest.fixture
def add_worker(cluster):
    yield cluster.add_worker
    for worker in cluster.running("crawler"):
        worker.stop()


def crawl_all(client, site):
    """A page lists its links only above the last depth. The cap keeps them from being fetched."""
    crawl = client.crawl(list(map(site.url, PAGES)), maxdepth=1, max_pages=len(PAGES))
    assert crawl.wait(60).failed == 0
    return crawl


def by_path(records, site):
    return {record["url"].removeprefix(site.url()[:-1]): record for record in records}


def published(cluster, crawl):
    cluster.read_to_end()
    return [record for record in cluster.pages if record["crawlid"] == crawl.crawlid]


def assert_whole(records, site):
    pages = by_path(records, site)
    assert {path: page["truncated"] for path, page in pages.items()} == dict.fromkeys(PAGES, False)
    assert base64.b64decode(pages["/a.pdf"]["body"]) == PDF
    assert pages["/long"]["body"] == LONG
    assert pages["/links"]["body"] == PAGES["/links"]
    assert [link["url"] for link in pages["/links"]["links"]] == list(map(site.url, LINKS))


def as_the_manual_says(head, cluster):
    manual = (Path(__file__).parents[2] / "docs" / "commands.md").read_text()
    names = {"TopicPartition": TopicPartition, "hashlib": hashlib, "json": json}
    exec(re.search(r"```python\n(def whole.*?)```", manual, re.DOTALL)[1], names)
    with closing(KafkaConsumer(bootstrap_servers=cluster.hosts, fetch_max_wait_ms=10)) as consumer:
        return names["whole"](head, consumer)


def test_a_plain_consumer_gets_large_pages_in_one_piece(cluster, add_worker, site):
    add_worker()

    with Client(APP, settings=cluster.settings) as client:
        assert_whole(published(cluster, crawl_all(client, site)), site)

    assert cluster.parsed.parts_topic not in cluster.admin.list_topics()


def test_past_the_limit_the_client_and_dump_put_pages_together_or_say_why_not(
    cluster, add_worker, site, caplog
):
    add_worker(KAFKA_PRODUCER_MAX_REQUEST_SIZE=LIMIT, KAFKA_APPID_TOPICS=True)
    with Client(APP, settings=cluster.settings) as client:
        crawl = crawl_all(client, site)

        def dump(topic):
            ids = ["--crawlid", crawl.crawlid]
            return longline("dump", "-e", "-t", topic, *ids, settings=cluster.settings)

        assert_whole([page.model_dump() for page in crawl], site)
        assert_whole(dump(cluster.parsed.topic("crawled", APP)).records, site)
        heads = by_path(published(cluster, crawl), site)
        assert [path for path in PAGES if not heads[path]["truncated"]] == ["/small"]
        assert heads["/long"]["body_size"] == len(LONG.encode())
        assert len(heads["/long"]["body"]) > LIMIT / 3
        assert LONG.startswith(heads["/long"]["body"])

        assert as_the_manual_says(heads["/long"], cluster)["body"] == LONG

        parts = heads["/long"]["parts"]
        first = {TopicPartition(parts["topic"], parts["partition"]): parts["offsets"][0] + 1}
        cluster.admin.delete_records(first)

        assert by_path([page.model_dump() for page in crawl], site)["/long"]["truncated"]
        assert f"{site.url('/long')} stays truncated: its parts are no longer on" in caplog.text
        dumped = dump("crawled")
        assert by_path(dumped.records, site)["/long"] == heads["/long"]
        assert f"{heads['/long']['record_id']} stays truncated" in dumped.stderr


def test_an_item_past_the_limit_is_a_stub_that_the_client_fills(cluster, add_worker, site):
    add_worker("--spider", str(cluster.directory / "own.py"), KAFKA_PRODUCER_MAX_REQUEST_SIZE=LIMIT)

    with Client(APP, settings=cluster.settings) as client:
        crawl = client.crawl(site.url("/small"), spiderid="own", attrs={"job": 7})
        large, lookalike = sorted(crawl.items(), key=lambda item: item["record_id"])

    assert large["rows"] == list(range(300_000))
    assert lookalike["parts"] == ["wheel", "axle"]
    (stub,) = [r for r in published(cluster, crawl) if r["record_id"] == large["record_id"]]
    assert stub.pop("parts")["size"] == len(json.dumps(large, separators=(",", ":")))
    del large["rows"]
    assert stub == large | {"truncated": True}
