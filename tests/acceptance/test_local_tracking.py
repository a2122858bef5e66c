"""`longline crawl --track`: runs that repeat, and outputs that never miss a change."""

import json
import shutil
import signal
from contextlib import closing

import pytest

from tests.support.commands import longline
from tests.support.faults import Held
from tests.support.local import end, json_lines
from tests.support.outage import guide_commands
from tests.support.site import Reply, html, redirect
from tests.support.tracking import TaggingSite
from tests.support.waiting import wait_for
from tests.support.written import document, files_in

FAST = {"QUEUE_WINDOW": 0}


def article(text):
    return f"<title>Guide</title><nav><a href='/'>Home</a></nav><main><p>{text}"


@pytest.fixture
def site():
    pages = {"/": html("/a", "/b/c", "/d", "/missing")}
    with closing(TaggingSite(pages | {p: article(p) for p in ("/a", "/b/c", "/d")})) as site:
        yield site


def texts_in(folder):
    """By path, but for the home page."""
    found = {name.partition("/")[2][:-3]: data for name, data in files_in(folder).items()}
    del found["index"]
    return {name: document(data)[1] for name, data in found.items()}


def changes_in(file, site):
    records = json_lines(file.read_bytes())
    return sorted((record["url"].removeprefix(site.origin), record["change"]) for record in records)


def test_the_guide_leads_to_a_corpus_that_stays_fresh(site, tmp_path):
    first, retry, afresh = guide_commands("On one machine", site, "markdown-corpus.md")
    corpus, site.pages["/d"] = tmp_path / "corpus", Reply("down", 502)

    def run(arguments, status=0):
        site.hits.clear()
        ended = longline(*arguments, "--patience=0", "-sRETRY_TIMES=0", settings=FAST, cwd=tmp_path)
        assert ended.returncode == status, ended.stderr
        return ended.stderr

    assert "3 new, 0 changed, 0 removed, 0 same" in run(first)
    site.pages["/d"] = article("/d")
    run(retry)
    assert texts_in(corpus) == {"a": "/a", "b/c": "/b/c", "d": "/d"}

    (folder,) = corpus.iterdir()
    untouched = (folder / "d.md").stat().st_ino
    (folder / "index.md").unlink()
    for saved in (folder / "a.md", folder / "b" / "c.md"):
        saved.write_text(saved.read_text(), "utf-8-sig", newline="\r\n")
    stray = (folder / "d.md").read_text().replace('/d"', '/old"')
    (folder / "old.md").write_text(stray)
    site.pages |= {"/a": article("edited"), "/b/c": Reply(status=410), "/d": Reply(status=403)}
    said = run(first, status=1)

    assert "0 new, 1 changed, 1 removed, 1 same" in said
    assert "1 known page could not be checked" in said
    assert f"has 1 file, such as {folder.name}/old.md, of pages that this crawl has not" in said
    assert texts_in(corpus) == {"a": "edited", "d": "/d", "old": "/d"}
    assert (site.sent_in_full(), (folder / "d.md").stat().st_ino) == (["/a"], untouched)
    assert not (folder / "b").exists()

    (folder / "my-copy.md").write_text(stray)
    assert "and no failure" in run(afresh, status=1)
    site.pages["/"] = html("/a")
    assert "will be deleted after a run with no cap" in run([*afresh, "--max-pages=1"], status=1)
    assert texts_in(corpus).keys() == {"a", "d", "old", "my-copy"}
    run(first)
    assert texts_in(corpus) == {"a": "edited", "my-copy": "/d"}


def test_a_file_has_each_runs_changes_and_a_folder_that_missed_them_catches_up(
    crawl, site, tmp_path
):
    command = site.url(), "--track", "--state", "state", "--patience=0", "-sRETRY_TIMES=0"
    file, healthy = tmp_path / "changes.jsonl", dict(site.pages)
    assert crawl(*command, "-o", "corpus/", DUPEFILTER_TIMEOUT=0).status == 0
    del site.pages["/b/c"]

    ended = crawl(*command, "-o", file, DUPEFILTER_TIMEOUT=0)

    assert "differs from the last in formats" in ended.stderr
    assert (ended.status, changes_in(file, site)) == (0, [("/b/c", "removed")])
    before, site.pages = file.read_bytes(), dict.fromkeys(healthy, Reply("down", 500))
    assert (crawl(*command, "-o", file).status, file.read_bytes()) == (1, before)
    site.pages = healthy | {"/b/c": Reply(status=404)}
    assert (crawl(*command, "-o", file).status, file.read_bytes()) == (0, b"")

    ended = crawl(*command, "-o", "corpus/")

    assert (ended.status, "Starting afresh" in ended.stderr) == (0, True)
    assert texts_in(tmp_path / "corpus") == {"a": "/a", "d": "/d"}


def test_a_summary_has_no_failure_of_an_earlier_run(crawl, site):
    command = site.url(), "--track", "--state", "state", "-o", "changes.jsonl"
    many = [f"/p{number}" for number in range(60)]
    site.pages |= {"/": html("/a", *many), "/a": Reply(status=403)}
    assert "status 403" in crawl(*command, ROBOTSTXT_CACHE_TIME=1).stderr
    site.pages |= {"/a": "well", "/robots.txt": "User-agent: *\nDisallow: /p"}
    said = crawl(*command, ROBOTSTXT_CACHE_TIME=1).stderr
    assert ("0 failed, 60 skipped" in said, "status 403" in said) == (True, False)


def test_changes_outlast_a_kill_other_options_and_a_failed_write(begin, crawl, site, tmp_path):
    site.pages |= {"/d": (last := Held(article("/d"))), "/missing": redirect("/a", 302)}
    (tmp_path / "seeds").write_text(json.dumps({"url": site.url(), "track": True}))
    command = "--from-file", "seeds", "--state", "state", "-o", "corpus/"
    process, pending = begin(*command), tmp_path / "state" / "pending-changes.jsonl"
    wait_for(lambda: site.fetches("/d") and pending.read_bytes().count(b"\n") >= 3, 60)
    end(process, signal.SIGKILL)
    last.release()
    blocked = tmp_path / "corpus" / f"{site.address}+http+{site.port}" / "a.md"
    blocked.mkdir(parents=True)

    ended = crawl(*command, "--depth", 2)

    assert (ended.status, "No change is lost" in ended.stderr) == (1, True)
    shutil.rmtree(tmp_path / "corpus")
    site.hits.clear()
    site.pages["/d"] = article("edited")
    assert (crawl(*command, "--depth", 2).status, site.sent_in_full()) == (0, ["/d"])
    assert texts_in(tmp_path / "corpus") == {"a": "/a", "b/c": "/b/c", "d": "edited"}
