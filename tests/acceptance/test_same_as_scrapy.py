"""Ordinary spiders give the same items under plain Scrapy and under two Longline workers."""

import json
import subprocess
import sys

import pytest

from tests.support.cluster import clean_environment
from tests.support.local import json_lines
from tests.support.monitors import monitored_cluster, of_crawl, workers
from tests.support.shop import PROJECT, own_fields, stock

ITEM_COUNTS = {"catalogue": 60, "rules": 10, "sitemap": 8, "login": 10, "awaiting": 4, "media": 3}


@pytest.fixture(scope="module")
def cluster(kafka_hosts, tmp_path_factory):
    with monitored_cluster(kafka_hosts, tmp_path_factory.mktemp("same")) as cluster:
        yield cluster


def comparable(items):
    return sorted(json.dumps(own_fields(item), sort_keys=True) for item in items)


def stored_files(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*.bin")}


@pytest.mark.parametrize("spider", ITEM_COUNTS)
def test_a_spider_gives_the_same_items_and_fetches_as_under_scrapy(
    cluster, make_site, tmp_path, spider
):
    elsewhere = make_site()
    site = stock(make_site(), elsewhere.origin)
    origin = f"-aorigin={site.origin}"
    scrapy = [sys.executable, "-m", "scrapy", "crawl", spider, origin, "-o", "-:jsonl", "-LERROR"]
    plain = subprocess.run(
        [*scrapy, f"-sFILES_STORE={tmp_path}/plain"],
        cwd=PROJECT,
        env=clean_environment(),
        stdout=subprocess.PIPE,
        check=True,
    )
    expected, fetched = json_lines(plain.stdout), sorted(site.paths())
    site.hits.clear()

    feed = json.dumps({f"{tmp_path}/%(worker)s.jl": {"format": "jsonl"}})
    own = [f"-sFILES_STORE={tmp_path}/ours", f"-sFEEDS={feed}"]
    with workers(cluster, 2, "--spider", spider, origin, *own, cwd=PROJECT):
        cluster.crawl(crawlid=spider, spiderid=spider)
        finished = cluster.finished(spider)

    items = of_crawl(cluster.pages, spider)
    assert comparable(items) == comparable(expected)
    assert finished["items"] == len({item["record_id"] for item in items}) == ITEM_COUNTS[spider]
    witnesses = [hit for hit in site.fetches() if hit.is_witness]
    assert sorted(hit.path for hit in site.fetches() if hit not in witnesses) == fetched
    # Only the catalogue has a broken page, and each of its three tries may need two good ones.
    assert len(witnesses) <= (6 if spider == "catalogue" else 0)
    assert {hit.path for hit in witnesses} <= set(fetched) - {"/broken"}
    assert elsewhere.hits == []
    feeds = [item for feed in tmp_path.glob("*.jl") for item in json_lines(feed.read_bytes())]
    assert comparable(feeds) == comparable(expected)
    assert stored_files(tmp_path / "ours") == stored_files(tmp_path / "plain")
    assert len(stored_files(tmp_path / "ours")) == (2 if spider == "media" else 0)
