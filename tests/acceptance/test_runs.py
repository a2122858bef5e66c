"""The runs of tracked and scheduled crawls, through the client, the command line and REST."""

import asyncio
import itertools
import json
from contextlib import closing

import pytest

from longline import AsyncClient, Client, Rejected, UnknownRun
from longline.inputs import command_spool
from tests.support.cluster import APP
from tests.support.faults import Held
from tests.support.rest import Rest
from tests.support.side_by_side import own_cluster
from tests.support.site import html
from tests.support.tracking import TaggingSite

OURS, THEIRS = ({"Authorization": f"Bearer {token}"} for token in ("ours", "theirs"))


@pytest.fixture(scope="module")
def cluster(kafka_hosts, tmp_path_factory):
    with own_cluster(kafka_hosts, tmp_path_factory.mktemp("runs")) as cluster:
        cluster.rest = Rest(cluster, REST_TOKEN="op", REST_APP_TOKENS=f"{APP}=ours,other=theirs")
        worker = cluster.spawn("crawler", RETRY_TIMES=0)
        cluster.start(workers=0, FINISH_GRACE="0").rest.ready()
        worker.wait_until_ready()
        yield cluster


@pytest.fixture(scope="module")
def client(cluster):
    with Client(APP, settings=cluster.settings) as client:
        yield client


@pytest.fixture
def site():
    with closing(TaggingSite({"/": html("/a", "/b"), "/a": "<p>a1", "/b": "<p>b1"})) as site:
        yield site


def track(client, site, crawlid, **fields):
    fields = {"maxdepth": 2, "formats": ["markdown"], **fields}
    (crawl := client.crawl(site.url(), crawlid=crawlid, track=True, **fields)).wait()
    return crawl


def changes_in(pages):
    return {page.url.rpartition("/")[2]: page.change for page in pages}


def forget_run(cluster, crawlid, number):
    (history,) = cluster.redis.scan_iter(f"*:history:{APP} {crawlid} link ", count=5_000)
    assert cluster.redis.zremrangebyscore(history, number, number) == 1


def test_each_run_is_read_by_its_number(cluster, client, site, caplog):
    first = track(client, site, "read")
    site.pages["/a"] = "<p>a2"
    del site.pages["/b"]
    second, third = track(client, site, "read"), track(client, site, "read")

    assert [crawl.run for crawl in (first, second, third, client.get("read"))] == [1, 2, 3, 3]
    assert changes_in(first) == {"": "new", "a": "new", "b": "new"}
    assert changes_in(client.get("read", run=2)) == {"a": "changed", "b": "removed"}
    assert client.get("read", run=2).wait().changes == second.wait().changes
    assert (list(third), caplog.messages) == ([], [])
    listed = [(run.run, run.state, run.items) for run in client.runs("read")]
    assert listed == [(3, "finished", 0), (2, "finished", 2), (1, "finished", 3)]
    assert [run.run for run in client.runs("read", after=2)] == [3]
    with pytest.raises(UnknownRun, match="no run 4: its latest is run 3"):
        client.get("read", run=4)
    with pytest.raises(Rejected, match="only the latest"):
        first.retry()
    forget_run(cluster, "read", 2)
    with pytest.raises(UnknownRun, match=r"Run 2 .* no longer kept"):
        list(first.follow())
    with pytest.raises(UnknownRun, match="no tracked or scheduled crawl"):
        client.runs(client.crawl(site.url()).crawlid)


def test_rest_lists_runs_and_a_cursor_stays_with_its_run(cluster, client, site):
    rest, ids = cluster.rest, {"appid": APP, "crawlid": "rest"}
    track(client, site, "rest")
    cursor = rest.get("/crawl/pages", OURS, **ids, limit=1).data["cursor"]
    site.pages["/a"] = "<p>a2"
    ended = track(client, site, "rest").wait()

    def runs_in(**query):
        answers = rest.read_all("/crawl/pages", OURS, **ids, **query)
        return [(answer["run"], r["run"]) for answer in answers for r in answer["records"]]

    assert runs_in() == [(2, 2)]
    assert runs_in(run=1) == [(1, 1)] * 3
    assert runs_in(cursor=cursor) == [(1, 1)] * 2
    assert "another run" in rest.get("/crawl/pages", OURS, **ids, run=2, cursor=cursor).cause
    file = rest.get("/crawl/export", OURS, **ids, run=1)
    assert [json.loads(line)["run"] for line in file.body.splitlines()] == [1] * 3
    assert "rest-run1.jsonl" in file.headers["Content-Disposition"]
    for path in ("/crawl/pages", "/crawl/failures", "/crawl/export"):
        answer = rest.get(path, OURS, **ids, run=3)
        assert (answer.status, "no run 3" in answer.cause) == (404, True)

    page = rest.get("/crawl/runs", OURS, **ids, limit=1).data
    (run,) = page["runs"]
    assert (run["run"], run["state"], run["changes"]) == (2, "finished", ended.changes)
    assert run["started_at"] == ended.started_at < run["finished_at"]
    page = rest.get("/crawl/runs", OURS, **ids, limit=1, before=page["before"]).data
    assert ([run["run"] for run in page["runs"]], page["before"], page["latest"]) == ([1], None, 2)
    assert rest.get("/crawl/runs", THEIRS, **ids).status == 403
    assert rest.get("/crawl/runs", THEIRS, appid="other", crawlid="rest").status == 404


def test_a_handle_is_one_run_of_a_schedule_and_follows_the_rest(cluster, make_site, monkeypatch):
    monkeypatch.setattr(command_spool, "_URLS_PER_COMMAND", 2)
    numbers = itertools.count(1)
    pages = {"/": lambda _: html(*(f"/{n}" for n in range(next(numbers))))}
    site = make_site(pages, default="x")
    seeds = [site.url(path) for path in ("/", "/a", "/b", "/c", "/d")]

    async def follow():
        async with AsyncClient(APP, settings=cluster.settings) as client:
            crawl = await client.crawl(seeds, crawlid="turns", maxdepth=1, schedule=1)
            await asyncio.to_thread(cluster.finished, "turns", run=2)
            runs = []
            async for run in crawl.follow():
                runs.append((run.run, await run.wait(30), [page async for page in run]))
                if run.run == 2:
                    await crawl.stop()
            return runs

    runs = asyncio.run(follow())

    assert [number for number, _, _ in runs] == list(range(1, len(runs) + 1))
    for number, ended, own in runs[:2]:
        assert (ended.run, ended.seeds, ended.pages) == (number, 5, 5 + number)
        assert [page.run for page in own] == [number] * ended.pages


def test_a_notice_is_logged_and_reset_forgets(client, site, caplog):
    track(client, site, "reset")
    crawl = track(client, site, "reset", maxdepth=3)
    (message,) = caplog.messages
    assert "differs from the last in maxdepth" in message

    crawl.reset()

    assert track(client, site, "reset").wait().changes["new"] == 3


def test_a_list_is_rejected_though_only_its_seeds_are(client, make_site):
    site = make_site({"/": (held := Held(""))})
    crawl = client.crawl(site.url(), crawlid="joined", track=True)
    ids = {"appid": APP, "crawlid": "joined", "urls": [site.url("/a")], "more": True}

    reply = next(client.send([json.dumps(ids).encode()], wait=True))

    assert reply["error"].startswith("track:")
    held.release()
    assert crawl.wait().seeds == 1
