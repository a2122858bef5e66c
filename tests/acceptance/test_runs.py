"""The runs of tracked and scheduled crawls, through the client, the command line and REST."""

import asyncio
import itertools
import json
from contextlib import closing
from pathlib import Path

import pytest

from longline import AsyncClient, Client, LonglineError, Rejected, UnknownRun, writers
from longline.cli.application import app
from longline.inputs import command_spool
from longline.results import folder_sync
from longline.writers.markdown.corpus import LEFT_OUT
from tests.support.cluster import APP
from tests.support.faults import Held
from tests.support.rest import Rest
from tests.support.side_by_side import own_cluster
from tests.support.site import Reply, html, redirect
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


@pytest.fixture
def command(cluster, capsys):
    """Runs a subcommand in this process, and returns what it printed."""

    def run(*arguments):
        settings = [f"-s{name}={value}" for name, value in cluster.settings.items()]
        capsys.readouterr()
        status = app([*map(str, arguments), f"--appid={APP}", *settings], standalone_mode=False)
        assert not status
        return capsys.readouterr()

    return run


def texts_in(folder):
    texts = (path.read_text().rpartition("---")[2].strip() for path in Path(folder).rglob("*.md"))
    return sorted(text for text in texts if len(text) == 2)


def test_feed_waits_for_its_own_run_and_stop_and_reset_say_what_they_did(command, site, caplog):
    def feed(*flags):
        printed = command("feed", site.url(), "--crawlid=fed", "--track", "--wait", *flags)
        (event,) = map(json.loads, printed.out.splitlines())
        return event["run"], event["items"]

    assert feed() == (1, 1)
    assert (feed("--schedule", " 30 2  1 JAN * "), caplog.messages) == ((2, 0), [])
    assert feed("--schedule=3600", '--fields={"scope": "host"}') == (3, 0)
    assert "differs from the last in scope" in caplog.text
    assert "Ended 1 schedule." in command("stop", "fed").out
    assert "schedule" not in command("reset", "fed").out
    assert feed() == (4, 1)
    with pytest.raises(LonglineError, match="has no crawl"):
        command("reset", "never")
    for timing in ("0", "1h", "* * * *", "30 2 * * * backup.sh", "61 * * * *", "@reboot"):
        with pytest.raises(LonglineError, match=r"^--schedule "):
            feed("--schedule", timing)


def test_export_writes_one_run_or_all_since_one(cluster, client, command, site):
    for text in ("a1", "a2", "a3"):
        site.pages["/a"] = f"<p>{text}"
        track(client, site, "files")

    def runs_in(*flags):
        printed = command("export", "files", *flags)
        return [json.loads(line)["run"] for line in printed.out.splitlines()], printed.err

    assert runs_in() == ([3], "Wrote 1 record of run 3 to -.\n")
    assert runs_in("--run=1")[0] == [1, 1, 1]
    assert runs_in("--since=1") == ([2, 3], "Wrote 2 records since run 1, up to run 3, to -.\n")
    assert runs_in("--since=3")[0] == []
    forget_run(cluster, "files", 1)
    for flag in ("--run=4", "--since=4", "--run=1", "--since=0"):
        with pytest.raises(LonglineError, match=r"no run 4|Run 1 .* no longer kept"):
            runs_in(flag)


def test_export_says_how_many_pages_a_run_left_unchecked(client, command, site):
    track(client, site, "away")
    site.pages |= dict.fromkeys(["/a", "/b"], redirect("/", 302))
    assert track(client, site, "away").wait().unchecked == 2
    assert "Run 2 finished, 2 unchecked." in command("export", "away").err


def test_what_a_retry_adds_to_a_run_reaches_those_who_have_read_it(client, command, site):
    track(client, site, "grown")
    site.pages["/a"] = Reply("odd", 501, delay=0.1)
    second = track(client, site, "grown", patience=0)
    assert changes_in(next(following := second.follow())) == {}
    site.pages["/a"] = "<p>a2"
    client.retry("grown").crawls[0].wait(30)
    track(client, site, "grown")

    assert [(run.run, changes_in(run)) for run in following] == [(2, {"a": "changed"}), (3, {})]
    printed = command("export", "grown", "--since=2")
    assert [json.loads(line)["change"] for line in printed.out.splitlines()] == ["changed"]
    assert "Run 2 comes again" in printed.err


def test_export_keeps_a_folder_in_step(cluster, client, command, site, tmp_path, monkeypatch):
    monkeypatch.setattr(folder_sync.os, "sync", lambda: None)  # Other tests' servers write a lot.
    folder = tmp_path / "corpus"

    def export(*flags, to=folder):
        command("export", "folder", "-o", f"{to}/", *flags)
        return texts_in(to)

    track(client, site, "folder")
    site.pages["/a"] = "<p>a2"
    track(client, site, "folder")
    assert export() == ["a2", "b1"]

    before = (folder / folder_sync.MARKER).read_bytes()
    del site.pages["/b"]
    track(client, site, "folder")
    site.pages["/a"] = Reply("odd", 501, delay=0.1)
    crawl = track(client, site, "folder", patience=0)
    assert export() == ["a2"]
    site.pages["/a"] = "<p>a3"
    assert crawl.retry().queued == 1
    assert (crawl.wait(30).run, crawl.wait().items) == (4, 1)
    track(client, site, "folder")
    assert export() == ["a3"]
    (folder / folder_sync.MARKER).write_bytes(before)  # As a killed export leaves it.
    assert export() == ["a3"]
    next(folder.glob("*/a.md")).unlink()
    assert export() == ["a3"]
    with pytest.raises(LonglineError, match="is kept in step"):
        export("--run=1")
    with folder_sync.locked(folder), pytest.raises(LonglineError, match="Another export"):
        export()

    forget_run(cluster, "folder", 1)
    assert export() == ["a3"]
    with pytest.raises(LonglineError, match="needs 1 run that the cluster no longer keeps"):
        export(to=tmp_path / "late")
    assert export("--partial", to=tmp_path / "late") == ["a3"]
    forget_run(cluster, "folder", 4)
    next(folder.glob("*/a.md")).unlink()
    with pytest.raises(LonglineError, match=r"has lost 1 page, such as \S+/a.md"):
        export()
    assert export("--partial") == export() == []

    crawl.reset()
    track(client, site, "folder")
    with pytest.raises(LonglineError, match="has been reset"):
        export()
    assert export(to=tmp_path / "afresh") == ["a3"]


def test_a_folder_gets_the_rest_of_a_run_or_is_refused(cluster, client, command, site, tmp_path):
    site.pages["/b"] = held = Held("<p>b1")
    crawl = client.crawl(
        site.url(), crawlid="rest-of", track=True, maxdepth=1, formats=["markdown"]
    )
    cluster.until(lambda: client.runs("rest-of")[0].items == 2)
    for name in ("one/", "two/"):
        command("export", "rest-of", "-o", f"{tmp_path}/{name}", "--partial")
    assert texts_in(tmp_path / "one") == ["a1"]
    held.release()
    crawl.wait()

    command("export", "rest-of", "-o", tmp_path / "one")

    assert texts_in(tmp_path / "one") == ["a1", "b1"]
    site.pages["/a"] = "<p>a2"
    track(client, site, "rest-of", formats=["body"])
    forget_run(cluster, "rest-of", 1)
    with pytest.raises(LonglineError, match="Run 1 is no longer kept"):
        command("export", "rest-of", "-o", tmp_path / "two")
    for _ in range(2):
        with pytest.raises(LonglineError, match="Run 2: A Markdown corpus needs"):
            command("export", "rest-of", "-o", tmp_path / "one")


@pytest.fixture
def export(command, tmp_path, monkeypatch):
    """Exports a crawl to one folder, and returns that folder's texts."""
    monkeypatch.setattr(folder_sync.os, "sync", lambda: None)

    def run(crawlid, *flags):
        command("export", crawlid, "-o", f"{tmp_path}/", *flags)
        return texts_in(tmp_path)

    return run


def test_lost_pages_are_restored_and_no_other_file_is_touched(client, export, site, tmp_path):
    pdf = Reply(b"%PDF-", headers={"Content-Type": "application/pdf"})
    site.pages |= {"/": html("/a", "/b", "/c", "/d", "/e"), "/c": "<p>c1", "/d": "<p>d1", "/e": pdf}
    track(client, site, "lost")
    site.pages |= {"/a": "<p>a2", "/b": "<p>b2", "/d": Reply(status=410)}
    track(client, site, "lost")
    export("lost")
    (folder,), listed = tmp_path.glob("127.*"), (left_out := tmp_path / LEFT_OUT).read_text()
    (folder / "d.md").write_text("my")
    (folder / "b.md").write_text((folder / "b.md").read_text().replace("\nb2", "\nb9"))
    for path in (folder / "a.md", folder / "c.md", left_out):
        path.unlink()

    assert export("lost") == ["a2", "b9", "c1", "my"]
    assert left_out.read_text() == listed


def test_a_loss_is_found_after_a_killed_export_and_beside_new_files(client, export, site, tmp_path):
    track(client, site, "killed")
    export("killed")
    before = (marker := tmp_path / folder_sync.MARKER).read_bytes()
    site.pages |= {"/": html("/a", "/b", "/c"), "/c": "<p>c1"}
    track(client, site, "killed")
    export("killed")
    marker.write_bytes(before)
    next(tmp_path.glob("*/a.md")).unlink()

    assert export("killed") == ["a1", "b1", "c1"]


def test_a_file_that_goes_during_an_export_is_restored(client, export, site, tmp_path, monkeypatch):
    track(client, site, "during")
    write_target = writers.write_target

    def write_and_lose(*arguments):
        count = write_target(*arguments)
        monkeypatch.setattr(writers, "write_target", write_target)
        next(tmp_path.glob("*/a.md")).unlink()
        return count

    monkeypatch.setattr(writers, "write_target", write_and_lose)

    assert export("during") == ["a1", "b1"]


def test_files_of_pages_that_the_crawl_never_had_are_reported(client, export, site, tmp_path):
    site.pages["/"] = html("/a", "/b", "/dead")
    plain = client.crawl(site.url(), maxdepth=1, formats=["markdown"])
    export(plain.crawlid)
    assert (tmp_path / LEFT_OUT).exists()
    del site.pages["/b"]
    track(client, site, "strays")

    for _ in range(2):
        with pytest.raises(LonglineError, match=r"1 file, such as \S+/b.md, .* may be stale"):
            export("strays")
    assert export("strays", "--partial") == export("strays") == ["a1", "b1"]
    assert not (tmp_path / LEFT_OUT).exists()


@pytest.mark.parametrize("other", [{"run": 2}, {"started_at": 1.0}], ids=["ahead", "reused"])
def test_a_folder_with_runs_that_redis_has_lost_is_refused(
    cluster, client, export, site, tmp_path, other
):
    track(client, site, crawlid := f"back-{min(other)}")
    export(crawlid)
    marker = tmp_path / folder_sync.MARKER
    marker.write_text(json.dumps(json.loads(marker.read_text()) | other))

    with pytest.raises(LonglineError, match="has gone back"):
        export(crawlid)
    track(client, site, crawlid)
    forget_run(cluster, crawlid, 1)
    with pytest.raises(LonglineError, match="has gone back"):
        export(crawlid)


def test_a_folder_is_in_step_though_no_run_is_kept(cluster, client, export, site):
    site.pages["/b"] = Reply("odd", 501, delay=0.1)
    assert track(client, site, "rare", patience=0).wait().retryable
    export("rare")
    forget_run(cluster, "rare", 1)
    assert export("rare") == ["a1"]

    track(client, site, "rare", patience=0)
    forget_run(cluster, "rare", 2)
    with pytest.raises(LonglineError, match="needs 1 run that the cluster no longer keeps"):
        export("rare")
    assert export("rare", "--partial") == export("rare") == ["a1"]
