"""Any crawl's results, later, through the client, `export` and REST."""

import asyncio
import csv
import gzip
import http.client
import inspect
import io
import json
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from warcio import ArchiveIterator

from longline import AsyncClient, AsyncCrawl, Client, Crawl, Rejected, ResultsExpired, UnknownCrawl
from longline_shared.frontier.store import HOME, shard_prefix
from tests.support import servers
from tests.support.cluster import APP, LONGLINE, Cluster, clean_environment
from tests.support.faults import Held, tree, urls_of
from tests.support.local import json_lines
from tests.support.outage import guide_commands
from tests.support.rest import Rest
from tests.support.site import Reply, html
from tests.support.topics import ChangingTopic
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]
SPIDER = ROOT / "tests" / "support" / "own_ids_spider.py"
OPERATOR, OURS, THEIRS = ({"Authorization": f"Bearer {t}"} for t in ("op", "ours", "theirs"))


@pytest.fixture(scope="module")
def cluster(kafka_hosts, tmp_path_factory):
    directory = tmp_path_factory.mktemp("results")
    with (
        servers.redis_server(directory / "redis") as redis,
        closing(Cluster(kafka_hosts, redis.url, directory)) as cluster,
    ):
        tokens = {"REST_TOKEN": "op", "REST_APP_TOKENS": f"{APP}=ours,other=theirs"}
        cluster.rest = Rest(cluster, WAIT_FOR_RESPONSE_TIME=30, **tokens)
        worker = cluster.spawn("crawler", "--spider=link", f"--spider={SPIDER}", RETRY_TIMES=0)
        cluster.start(workers=0).rest.ready()
        worker.wait_until_ready()
        yield cluster


@pytest.fixture(scope="module")
def client(cluster):
    with Client(APP, settings=cluster.settings) as client:
        yield client


def crawled(cluster, site, crawlid, **fields):
    cluster.crawl(site.url("/0"), crawlid=crawlid, maxdepth=9, **fields)
    return cluster.finished(crawlid)


def urls_in(answers):
    return sorted(record["url"] for answer in answers for record in answer["records"])


def export(cluster, *arguments):
    command = [*LONGLINE, "export", f"--appid={APP}", *map(str, arguments)]
    environment = clean_environment(**cluster.settings)
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


def test_a_crawl_that_another_process_started_is_read_whole(cluster, client, make_site):
    site = make_site(tree(40) | {"/robots.txt": "User-agent: *\nDisallow: /39"})
    event = crawled(cluster, site, "later")

    crawl = client.get("later")

    assert list(crawl.items()) != []
    assert sorted(crawl.items(), key=json.dumps) == sorted(
        (page for page in cluster.pages if page["crawlid"] == "later"), key=json.dumps
    )
    assert [(f.url, f.reason) for f in crawl.failures()] == [(site.url("/39"), "robots")]
    assert crawl.wait().model_dump(exclude={"finished_at", "stats"}).items() <= event.items()
    with pytest.raises(UnknownCrawl):
        client.get("never")


def test_items_that_hide_their_ids_and_spiders_that_share_ids_are_told_apart(
    cluster, client, make_site
):
    site = make_site(default="x")
    ids = {"appid": APP, "crawlid": "twice"}
    items = client.crawl(site.url("/item"), crawlid="twice", spiderid="own-ids", args={})
    pages = client.crawl(site.url("/page"), crawlid="twice")

    assert [item["url"] for item in items.items()] == [site.url("/item")] * 2
    assert [failure.reason for failure in items.failures()] == ["unserialisable"]
    assert [page.url for page in pages] == [site.url("/page")]
    assert len(list(client.get("twice", spiderid="own-ids").items())) == 2
    assert cluster.rest.get("/crawl/export", OURS, **ids, spiderid="own-ids").status == 200
    with pytest.raises(Rejected, match=r"several spiders .* \(link, own-ids\)"):
        client.get("twice")


def test_a_handle_keeps_its_own_results_when_its_ids_are_used_again(client, make_site):
    site, job = make_site(default="x"), {"crawlid": "again", "spiderid": "own-ids", "args": {}}
    (first := client.crawl(site.url("/first"), **job)).wait()
    (second := client.crawl(site.url("/second"), **job)).wait()

    assert {item["url"] for item in first.items()} == {site.url("/first")}
    assert {item["url"] for item in second.items()} == {site.url("/second")}


def test_a_handle_tells_of_its_own_end_and_a_late_stop_does_not_change_that(client, make_site):
    site = make_site({"/held": (held := Held()), "/new": "x"})
    stopped = client.crawl(site.url("/held"), crawlid="ends")
    wait_for(site.fetches)
    stopped.stop()
    assert client.crawl(site.url("/new"), crawlid="ends").wait().reason == "done"
    held.release()

    assert (stopped.wait().reason, [page.url for page in stopped]) == (
        "stopped",
        [site.url("/held")],
    )
    client.stop("ends")
    assert client.get("ends").wait().reason == "done"


def test_the_async_client_has_the_same_calls_and_runs_crawls_side_by_side(cluster, make_site):
    def public(cls):
        members = inspect.getmembers(cls, inspect.isfunction)
        return {n: list(inspect.signature(f).parameters) for n, f in members if n[0] != "_"}

    assert public(Client).items() <= public(AsyncClient).items()
    assert public(Crawl).items() <= public(AsyncCrawl).items()
    sites = [make_site(tree(10)) for _ in range(12)]

    async def urls(client, site):
        crawl = await client.crawl(site.url("/0"), maxdepth=9)
        found = sorted([page.url async for page in crawl])
        assert (await crawl.wait()).pages == (await crawl.info()).pages == 10
        return found

    async def main():
        async with AsyncClient(APP, settings=cluster.settings) as client:
            return await asyncio.gather(*(urls(client, site) for site in sites))

    assert asyncio.run(main()) == list(map(urls_of, sites))


def test_rest_gives_each_page_once_while_the_crawl_runs_and_then_no_cursor(cluster, make_site):
    site = make_site(tree(30) | {"/29": (held := Held())})
    ids, rest = {"appid": APP, "crawlid": "live"}, cluster.rest
    cluster.ask(url=site.url("/0"), crawlid="live", maxdepth=9)
    answers = [{"cursor": "", "records": []}]

    def has_all_but_one():
        asked = rest.get("/crawl/pages", OURS, **ids, limit=7, cursor=answers[-1]["cursor"])
        answers.append(asked.data)
        return len(urls_in(answers)) == 29

    wait_for(has_all_but_one)
    assert answers[-1]["cursor"]
    assert rest.get("/crawl/export", OURS, **ids).status == 409
    assert len(json_lines(rest.get("/crawl/export", OURS, **ids, partial=1).body)) == 29
    held.release()
    answers += rest.read_all("/crawl/pages", OURS, **ids, cursor=answers[-1]["cursor"])

    assert urls_in(answers) == urls_of(site)
    assert max(len(answer["records"]) for answer in answers) <= 7
    for answer in answers[1:-1]:
        repeated = rest.get("/crawl/pages", OURS, **ids, limit=7, cursor=answer["again"]).data
        assert repeated["records"] == answer["records"]
    (none,) = rest.read_all("/crawl/failures", OURS, **ids)
    assert (none["records"], none["expired"]) == ([], 0)
    for cursor in ("x", "e30", answers[1]["cursor"]):
        assert "cursor" in rest.get("/crawl/failures", OURS, **ids, cursor=cursor).cause


def test_an_apps_token_reaches_only_that_apps_crawls(cluster, make_site):
    crawled(cluster, make_site(tree(3)), "private")
    ids, rest = {"appid": APP, "crawlid": "private"}, cluster.rest
    cursor = rest.get("/crawl/pages", OURS, **ids, limit=1).data["cursor"]
    rule = {"action": "blacklist-update", "appid": "other", "uuid": "1", "domain": "a.test"}

    refused = [
        *(
            rest.get(f"/crawl{p}", THEIRS, **ids)
            for p in ("", "s", "/pages", "/failures", "/export")
        ),
        *(rest.post(f"/crawl/{p}", ids, THEIRS) for p in ("stop", "pause", "resume", "retry")),
        rest.request("GET", f"/crawl?appid=other&crawlid=private&appid={APP}", headers=THEIRS),
        rest.get("/overview", THEIRS),
        rest.post("/feed", {"url": "http://a.test/", **ids}, THEIRS),
        rest.post("/feed", rule, THEIRS),
        rest.post("/feed", {"stats": "all", "appid": "other", "uuid": "2"}, THEIRS),
        rest.post("/poll", {"poll_id": "1", "appid": APP}, THEIRS),
    ]

    assert [answer.status for answer in refused] == [403] * len(refused)
    assert rest.get("/crawls", THEIRS).data == {"total": 0, "crawls": []}
    stolen = rest.get("/crawl/pages", THEIRS, appid="other", crawlid="private", cursor=cursor)
    assert stolen.status == 404
    assert rest.post("/feed", {"action": "info", "uuid": "3", **ids}, OURS).data["pages"] == 3
    assert len(rest.get("/crawl/pages", OPERATOR, **ids).data["records"]) == 3


def test_export_and_rest_write_the_same_file(cluster, make_site, tmp_path):
    site = make_site(tree(25))
    crawled(cluster, site, "files/ä")
    ids = {"appid": APP, "crawlid": "files/ä"}

    ended = export(cluster, "files/ä", "-o", tmp_path / "pages.csv")
    table, packed = (
        cluster.rest.get("/crawl/export", OURS, **ids, format=kind) for kind in ("csv", "jsonl.gz")
    )

    assert (ended.returncode, (tmp_path / "pages.csv").read_bytes()) == (0, table.body)
    rows = csv.DictReader(io.StringIO(table.body.decode("utf-8-sig")))
    assert sorted(row["url"] for row in rows) == urls_of(site)
    assert len(json_lines(gzip.decompress(packed.body))) == 25
    assert packed.headers["Content-Disposition"] == 'attachment; filename="files__.jsonl.gz"'
    assert "raw" in cluster.rest.get("/crawl/export", OURS, **ids, format="warc.gz").cause


def test_the_service_in_the_guide_runs_over_rest_alone(cluster, make_site):
    site = make_site({"/": html("/a"), "/a": "<main><h1>Title</h1><p>Some words.</p></main>"})
    guide = (ROOT / "docs" / "rest-service.md").read_text()
    command = re.search(r"python (examples/\S+) https://example.com/", guide)[1]
    environment = clean_environment(
        LONGLINE_URL=cluster.rest.origin, LONGLINE_APP=APP, LONGLINE_TOKEN="ours"
    )

    said = subprocess.check_output([sys.executable, ROOT / command, site.url()], env=environment)

    assert sorted(said.decode().splitlines())[1].startswith(f"{site.url('/a')} # Title")


def test_the_guides_lead_to_a_corpus_and_an_archive_from_a_cluster(cluster, make_site, tmp_path):
    site = make_site({"/": html("/a"), "/a": "<main><h2>Install</h2><p>Run it.</p></main>"})
    place = {"cwd": tmp_path, "env": clean_environment(**cluster.settings), "timeout": 60}

    for guide in ("markdown-corpus.md", "archive.md"):
        for arguments in guide_commands("With a cluster", site, guide):
            subprocess.run([*LONGLINE, *arguments], **place, check=True)

    assert next(tmp_path.glob("corpus/*/a.md")).read_text().endswith("## Install\n\nRun it.\n")
    with (tmp_path / "site.warc.gz").open("rb") as archive:
        responses = (r for r in ArchiveIterator(archive) if r.rec_type == "response")
        payloads = sorted(response.content_stream().read().decode() for response in responses)
    assert payloads == sorted(site.pages.values())


def test_a_crawl_is_read_after_it_has_gone_to_the_archive(cluster, client, make_site):
    site = make_site(tree(5))
    before = cluster.redis.zcard(archived := f"{shard_prefix(HOME, 1)}archived")
    crawled(cluster, site, "archived", dedupe_timeout=0.1)
    wait_for(lambda: cluster.redis.zcard(archived) > before)

    assert sorted(page.url for page in client.get("archived")) == urls_of(site)
    assert client.get("archived").wait().reason == "done"


def with_new_worker(cluster, change_topic):
    """A producer that is running takes a while to learn of the change."""
    for worker in cluster.running("crawler"):
        worker.stop()
    change_topic()
    cluster.add_worker("--spider=link", f"--spider={SPIDER}")


def test_results_are_read_from_a_partition_that_was_added(cluster, client, make_site):
    topic, site = ChangingTopic(cluster, "crawled"), make_site(tree(60))

    with_new_worker(cluster, topic.widen)

    assert sorted(page.url for page in client.crawl(site.url("/0"), maxdepth=9)) == urls_of(site)
    assert topic.size_of(topic.partitions()[-1]) > 0


def test_results_that_have_expired_are_said_to_be_so(cluster, client, make_site, tmp_path):
    crawl = client.crawl(make_site(tree(40)).url("/0"), crawlid="old", maxdepth=9)
    assert crawl.wait().pages == 40
    ids, left = {"appid": APP, "crawlid": "old"}, []
    (file := tmp_path / "pages.jsonl").write_text("earlier")

    ChangingTopic(cluster, "crawled").expire(1)

    with pytest.raises(ResultsExpired) as expired:
        left.extend(crawl)
    assert 0 < len(left) == 40 - expired.value.count
    answers = cluster.rest.read_all("/crawl/pages", OURS, **ids, limit=9)
    assert sum(answer["expired"] for answer in answers) == expired.value.count
    assert urls_in(answers) == sorted(page.url for page in left)
    assert cluster.rest.get("/crawl/export", OURS, **ids).status == 410
    ended = export(cluster, "old", "-o", file)
    assert (ended.returncode, "--partial" in ended.stderr, file.read_text()) == (1, True, "earlier")
    ended = export(cluster, "old", "-o", file, "--partial")
    assert (ended.returncode, len(json_lines(file.read_bytes()))) == (0, len(left))
    assert f"{expired.value.count} of the results" in ended.stderr


def test_a_download_that_meets_a_gap_late_breaks_off(cluster, client, make_site):
    site = make_site(default=Reply("x" * 1_000_000))
    client.crawl([site.url(f"/{n}") for n in range(40)], crawlid="gap").wait()

    topic = ChangingTopic(cluster, "crawled")
    topic.expire(topic.partitions()[-1])

    with pytest.raises(http.client.IncompleteRead):
        cluster.rest.get("/crawl/export", OURS, appid=APP, crawlid="gap")


def test_no_other_crawls_records_are_given_from_a_recreated_topic(cluster, client, make_site):
    topic, site = ChangingTopic(cluster, "crawled"), make_site(tree(20))
    crawl = client.crawl(site.url("/0"), crawlid="before", maxdepth=9)
    assert len(list(crawl)) == 20
    sizes = [topic.size_of(partition) for partition in topic.partitions()]

    with_new_worker(cluster, lambda: topic.recreate(len(sizes)))
    after = client.crawl(make_site(tree(900)).url("/0"), crawlid="after", maxdepth=9)

    assert len(list(after)) == 900
    assert all(topic.size_of(partition) >= size for partition, size in enumerate(sizes))
    with pytest.raises(ResultsExpired, match=r"^20 of"):
        next(iter(crawl))
