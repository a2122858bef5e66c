"""`longline.Client` and the subcommands, against one running cluster."""

import json
import os
import pty
import re
import secrets
import select
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from longline import Client, LonglineError, Rejected, Unreachable
from longline.local.processes.child import free_port
from longline_shared.frontier.store import CLUSTER_SHARDS
from tests.support.cluster import APP, LONGLINE, clean_environment
from tests.support.commands import closed_ports, longline
from tests.support.side_by_side import own_cluster
from tests.support.site import Reply, html
from tests.support.waiting import wait_for

PNG = b"\x89PNG\r\n\x1a\n\x00\xff\xfe"
SPIDER = """
import scrapy

class Own(scrapy.Spider):
    name = "own"

    def parse(self, response):
        yield {"record_id": "mine", "n": 1}
        yield {"record_id": "mine", "n": 2}
"""


@pytest.fixture(scope="module")
def running(kafka_hosts, tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    with own_cluster(kafka_hosts, directory) as cluster:
        (directory / "own.py").write_text(SPIDER)
        own = cluster.spawn("crawler", "--spider", str(directory / "own.py"))
        cluster.start()
        own.wait_until_ready()
        yield cluster


@pytest.fixture
def client(running):
    with Client(APP, settings=running.settings) as client:
        yield client


@pytest.fixture
def run(running):
    return lambda *arguments, **options: longline(*arguments, settings=running.settings, **options)


def test_the_first_example_in_the_docs_prints_a_site(running, make_site):
    site = make_site({"/": html("/a"), "/a": "a"})
    page = (Path(__file__).parents[2] / "docs" / "client.md").read_text()
    example = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    assert len(example.splitlines()) <= 5
    assert "https://example.com/" in example

    code = example.replace("https://example.com/", site.url())
    ended = longline("-c", code, program=[sys.executable], settings=running.settings)

    assert sorted(ended.stdout.splitlines()) == [f"200 {site.url()}", f"200 {site.url('/a')}"]


def test_a_crawl_gives_its_own_pages_once_however_late_they_are_read(running, client, make_site):
    site = make_site({"/": html("/é", "/no"), "/%C3%A9": "café"})
    site.pages["/png"] = Reply(PNG, headers={"Content-Type": "image/png"})
    site.pages["/robots.txt"] = "User-agent: *\nDisallow: /no"
    crawl = client.crawl(map(site.url, ["/", "/png"]), maxdepth=1, attrs={"k": 1})
    other = client.crawl(site.url("/png"))
    finished = crawl.wait()
    first = next(crawl.items())
    topic = f"{running.prefix}.crawled_firehose"
    running.ask(action="info")
    running._producer.send(topic, json.dumps(first).encode(), first["record_id"].encode()).get(30)

    pages = {page.url.removeprefix(site.origin): page for page in crawl}

    assert len(list(crawl)) == len(pages) == finished.pages == 3
    assert (pages["/%C3%A9"].text, pages["/%C3%A9"].depth) == ("café", 1)
    assert (pages["/png"].content, pages["/"].attrs) == (PNG, {"k": 1})
    assert [(f.url, f.reason) for f in crawl.failures()] == [(site.url("/no"), "robots")]
    assert (finished.reason, finished.seeds, finished.skipped) == ("done", 2, 1)
    assert [page.crawlid for page in other] == [other.crawlid]


def test_the_late_end_of_a_stopped_crawl_does_not_end_its_successor(running, client, make_site):
    old_may_end, new_may_end = threading.Event(), threading.Event()
    site = make_site(
        {"/old": lambda _: str(old_may_end.wait(60)), "/new": lambda _: str(new_may_end.wait(60))}
    )
    old = client.crawl(site.url("/old"))
    wait_for(lambda: site.fetches("/old"))
    old.stop()
    new = client.crawl(site.url("/new"), crawlid=old.crawlid)
    old_may_end.set()
    assert running.finished(old.crawlid)["reason"] == "stopped"

    with pytest.raises(TimeoutError):
        new.wait(1)
    new_may_end.set()

    assert site.url("/new") in [page.url for page in new]
    assert (new.wait().reason, new.wait().pages) == ("done", 1)


def test_a_custom_spider_gives_items(client, make_site):
    crawl = client.crawl(make_site({"/": "x"}).url(), spiderid="own")

    assert sorted(item["n"] for item in crawl.items()) == [1, 2]
    with pytest.raises(LonglineError, match=r"read them with items\(\)"):
        list(crawl)


def test_a_large_crawl_is_counted_paused_resumed_and_stopped(client, make_site):
    site = make_site(default="x")
    client.ban(site.address)
    crawl = client.crawl(site.url(f"/{n}") for n in range(12_000))

    assert crawl.info().domains[site.address].total == 12_000
    assert client.info().crawlids[crawl.crawlid].total == 12_000
    assert client.stats("queue")["queues"]["total_backlog"] == 12_000
    crawl.pause()
    client.unban(site.address)
    client.set_rule(site.address, hits=1, window=3600)
    assert (crawl.info().state, site.fetches()) == ("paused", [])
    crawl.resume()
    assert next(iter(crawl)).status_code == 200
    assert crawl.stop() == 11_999
    assert (crawl.wait().reason, crawl.wait().pages) == ("stopped", 1)
    client.remove_rule(site.address)


def test_a_bad_command_raises_and_sends_none_of_its_seeds(client, make_site):
    urls = [*[make_site().url()] * 6_000, "ftp://a.example/"]
    with pytest.raises(Rejected, match=r"urls\[6000\]: only http"):
        client.crawl(urls, crawlid="bad")
    with pytest.raises(Rejected, match=r"max_depth: unknown key \(did you mean maxdepth"):
        client.crawl(urls[0], crawlid="bad", max_depth=1)
    with pytest.raises(Rejected, match="action: must be one of"):
        client.ask("unheard-of")
    with pytest.raises(Rejected, match="appid: this client acts for"):
        client.ask("stop", all=True, appid="another")
    assert client.info("bad").state == "unknown"


def test_a_cluster_without_monitors_is_reported_in_bounded_time(cluster):
    client = Client(settings=cluster.settings, timeout=3)
    with client, pytest.raises(Unreachable, match=r"No reply .* Kafka monitor"):
        client.info()
    report = longline("doctor", settings=cluster.settings | {"KAFKA_HOST": "x"})

    assert report.returncode == 1
    for advice in ("longline kafka-monitor", "longline redis-monitor", "longline crawler"):
        assert f"Run: {advice}" in report.stdout
    assert "KAFKA_HOST has no effect. Did you mean KAFKA_HOSTS?" in report.stdout
    assert f"Missing: {cluster.prefix}.crawled_firehose" in report.stdout


def test_doctor_passes_a_healthy_cluster(run):
    report = run("doctor")
    assert (report.returncode, report.stdout.splitlines()[-1][:14]) == (0, "ok    Commands")


def test_feed_waits_for_a_crawl_and_dump_prints_it(run, make_site):
    site, crawlid = make_site({"/": html("/a"), "/a": "é"}), secrets.token_hex(4)
    ids = ("--appid", APP, "--crawlid", crawlid)
    fields = ("--fields", '{"maxdepth": 1, "uuid": "u1"}')

    fed = run("feed", "-", *ids, *fields, "--wait", stdin=f"url\r\n{site.url()}\r\n")

    assert fed.stderr == ""
    assert [reply["action"] for reply in fed.records] == ["accepted", "finished"]
    assert fed.records[1]["pages"] == 2
    dump = ("dump", *ids, "--from-beginning", "--to-end", "--consumer", crawlid)
    (first,) = run(*dump, "--just-body", "--limit", 1).records
    (second,) = run(*dump).records
    assert {first, second["body"]} == {html("/a"), "é"}


def test_feed_says_why_a_crawl_gave_no_page(run, make_site):
    site = make_site({"/robots.txt": "User-agent: *\nDisallow: /"})

    fed = run("feed", site.url(), "--appid", APP, "--crawlid", "empty", "--wait")

    assert f"gave no page (0 failed, 1 skipped). robots: {site.url()}: " in fed.stderr
    assert fed.returncode == 1


def test_the_version_is_printed():
    assert longline("--version", settings={}).stdout.startswith("longline 0.")


def test_dump_follows_new_records_until_it_is_interrupted(running, run):
    topic = f"{running.prefix}.odd"
    running.ask(action="info")
    running._producer.send(topic, b"old").get(30)
    page = {"body": "6Q==", "body_encoding": "base64", "encoding": "cp1252"}
    command = [*LONGLINE, "dump", "-t", topic, "-d"]
    environment = clean_environment(**running.settings)
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as dump:
        try:

            def has_printed():
                running._producer.send(topic, b"not \xff JSON").get(30)
                return select.select([dump.stdout], [], [], 0.2)[0]

            wait_for(has_printed)
            running._producer.send(topic, json.dumps(page).encode()).get(30)
            records = []
            while not records or isinstance(records[-1], str):
                records.append(json.loads(dump.stdout.readline()))
        finally:
            dump.send_signal(signal.SIGINT)

    assert dump.returncode == 0
    assert set(records[:-1]) == {"not \\xff JSON"}
    assert records[-1] == page | {"body": "é", "body_encoding": "text"}
    assert topic in run("dump", "--list").stdout.split()
    assert "did you mean failed?" in run("dump", "-t", "faild").error


def test_feed_sends_the_rest_of_a_bad_file_and_fails_on_a_rejection(run, tmp_path):
    good = json.dumps({"appid": APP, "crawlid": "rest", "urls": []})
    fed = run("feed", "-", "--wait", stdin=f"{{}}\n{good}\n")
    named, count = fed.stderr.splitlines()
    assert named.startswith("standard input, line 1: ")
    assert (fed.returncode, count) == (1, "Left out 1 bad line of standard input.")
    assert json.loads(fed.stdout)["crawlid"] == "rest"

    (plugin := tmp_path / "plugin.py").write_text(
        "import typing, longline\nclass Hi(longline.Action):\n    action: typing.Literal['hi']\n"
    )
    command = json.dumps({"appid": APP, "action": "hi", "uuid": "u2"})
    fed = run("feed", command, "--wait", f"-sPLUGINS={plugin}")
    assert fed.error.startswith("The cluster rejected 1 command: action: must be one of")
    assert json.loads(fed.stdout)["uuid"] == "u2"


def test_status_says_why_each_crawl_waits_and_needs_no_kafka(running, make_site):
    release, settings = threading.Event(), dict(running.settings)
    settings["KAFKA_HOSTS"] = f"127.0.0.1:{free_port()}"
    slow, limited = make_site(default=lambda _: str(release.wait(60))), make_site(default="x")
    with Client("why", settings=running.settings) as client:
        client.set_rule(limited.address, hits=1, window=3600)
        client.crawl(slow.url(), crawlid="slow")
        client.crawl(slow.url(), crawlid="[red]\x1b[2J", spiderid="absent")
        next(iter(client.crawl([limited.url("/1"), limited.url("/2")], crawlid="limited")))
        wait_for(lambda: slow.fetches() and client.info("limited").pages)
        (overview,) = longline("status", "--json", "--appid", "why", settings=settings).records
        text = longline("status", "--why", "--appid", "why", settings=settings).stdout
        screen = on_a_terminal(["status"], settings, until=b"pages/s")
        client.stop(all=True)
    release.set()

    reasons = {crawl["crawlid"]: crawl["waiting_for"] for crawl in overview["crawls"]}
    assert reasons == {"slow": "fetches", "[red]\x1b[2J": "no-worker", "limited": "rate"}
    assert overview["spiders_without_workers"] == ["absent"]
    assert sorted(n["spider"] for n in overview["nodes"] if n["spider"]) == ["link", "own"]
    assert re.search(rf"oldest lease: [\d.]+ s old, for {slow.origin}", text)
    assert re.search(
        rf"{limited.address} is waiting for the rate limit.*\n  last progress: \d", text
    )
    assert r"why [red]\x1b[2J: no worker runs the spider absent" in text
    assert b"limited" in screen
    assert b"Traceback" not in screen


def on_a_terminal(arguments, settings, until):
    """What the command shows, up to a text and then after Ctrl-C."""
    ours, theirs = pty.openpty()
    environment, screen = clean_environment(**settings, TERM="xterm", COLUMNS=150), b""
    with subprocess.Popen(
        [*LONGLINE, *arguments], env=environment, stdout=theirs, stderr=theirs
    ) as p:
        try:
            while until not in screen:
                assert select.select([ours], [], [], 30)[0], screen
                screen += os.read(ours, 65_536)
            p.send_signal(signal.SIGINT)
            while p.poll() is None:
                screen += os.read(ours, 65_536) if select.select([ours], [], [], 0.05)[0] else b""
        finally:
            p.kill()
    os.close(ours)
    os.close(theirs)
    return screen


def test_feed_shows_progress_on_a_terminal(running):
    command = json.dumps({"appid": APP, "action": "info", "uuid": "u3"})
    assert b"Checking" in on_a_terminal(["feed", command], running.settings, b"Sent 1 command")


def test_a_cluster_without_kafka_is_fed_paused_resumed_and_stopped(cluster, make_site):
    cluster.settings["KAFKA_HOSTS"] = ""
    cluster.spawn("redis-monitor")

    def run(*arguments):
        return longline(*arguments, "--appid", APP, settings=cluster.settings)

    assert run("feed", make_site().url(), "--crawlid", "c").records == []
    assert run("pause", "c").stdout == "Paused 1 crawl.\n"
    assert run("resume", "--all").stdout == "Resumed 1 crawl.\n"
    assert run("stop", "d").error.startswith(f"The app {APP} has no crawl d.")
    assert run("stop", "c").stdout == "Stopped, and dropped 1 queued request.\n"


def test_a_monitor_that_goes_during_a_crawl_is_reported(cluster, make_site):
    monitor = cluster.spawn("kafka-monitor").wait_until_ready()
    with Client(settings=cluster.settings, timeout=5) as client:
        crawl = client.crawl(make_site().url())
        monitor.kill()
        with pytest.raises(Unreachable, match="No reply"):
            list(crawl)


@pytest.mark.parametrize("shards", [1, CLUSTER_SHARDS])
def test_status_reads_little_of_many_crawls_and_domains(cluster, shards):
    settings = cluster.settings | {"KAFKA_HOSTS": "", "REDIS_SHARDS": shards}
    urls = [f"http://site{n}.test/" for n in range(10_000)] + ["http://site7.test/again"]
    commands = [{"crawlid": "large", "urls": urls}]
    commands += [{"crawlid": f"c{n}", "url": f"http://other{n}.test/"} for n in range(1_000)]
    lines = "\n".join(map(json.dumps, commands))
    assert longline("feed", "-", "--appid", APP, settings=settings, stdin=lines).records == []
    before = cluster.redis.info()["total_commands_processed"]

    (overview,) = longline("status", "--json", "--limit=10", settings=settings).records

    assert cluster.redis.info()["total_commands_processed"] - before < 3_000
    assert (overview["crawl_count"], len(overview["crawls"])) == (1_001, 10)
    assert overview["queued"] == 11_001
    assert (overview["domains"][0]["domain"], overview["domains"][0]["queued"]) == ("site7.test", 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["stop", "c"], "Cannot use Kafka at 127.0.0.1"),
        (["status"], "Cannot use Redis at redis://127.0.0.1"),
        (["pause"], "Give either a CRAWLID or --all"),
        (["feed", "absent.jsonl"], "Cannot read absent.jsonl: No such file"),
        (["feed", "{'url': 1}"], "the argument, line 1: not valid JSON"),
        (["up", "-sREDIS_HOST=x"], "`up` runs its own servers"),
    ],
)
def test_a_mistake_gets_one_clear_line(arguments, message):
    assert longline(*arguments, settings=closed_ports()).error.startswith(message)


def test_a_wrong_option_gets_one_line_and_its_own_status():
    ended = longline("feed", "--wat", settings=closed_ports())
    (line,) = ended.stderr.splitlines()
    assert (ended.returncode, "--wait" in line) == (2, True)


def test_help_loads_none_of_the_heavy_libraries():
    ended = longline("--help", program=[sys.executable, "-Ximporttime", *LONGLINE[1:]], settings={})
    loaded = set(re.findall(r"\| +(\w+)$", ended.stderr, re.MULTILINE))
    assert "typer" in loaded
    assert not loaded & {"scrapy", "kafka", "redis", "pydantic", "rich"}
