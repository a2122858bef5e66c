"""A `longline crawl` with a login, documents and no depth limit, through a resume and a retry."""

import gzip
import signal
import subprocess
import threading

from tests.support.cluster import LONGLINE, clean_environment
from tests.support.local import end, json_lines, run_crawl
from tests.support.site import Reply, html
from tests.support.waiting import wait_for


def test_the_options_hold_through_a_resume_and_a_retry_and_secrets_stay_out(tmp_path, make_site):
    may_answer = threading.Event()
    site = make_site(
        {
            "/": html("/1"),
            "/1": lambda hit: may_answer.wait(30) and html("/2"),
            "/2": html("/3", "/a.pdf", "/a.jpg"),
            "/3": Reply(status=503),
            "/a.pdf": Reply(b"%PDF-1.4", headers={"Content-Type": "application/pdf"}),
            "/b.docx": Reply(b"PK", headers={"Content-Type": "application/octet-stream"}),
        }
    )
    (tmp_path / "seeds").write_bytes(gzip.compress(f"1,{site.url()}\n".encode()))
    options = [
        *("--from-file", "seeds", "--state", "state", "-o", "pages.jsonl", "--patience", "0"),
        *("--depth", "all", "--documents", "-H", "X-Team: hush1", "--cookie", "id=hush2"),
        *("--fields", '{"crawlid": "mine", "attrs": {"n": 1}}', "-sLOG_LEVEL=DEBUG"),
        "-sRETRY_TIMES=0",
    ]
    command = [*LONGLINE, "crawl", "--rate", "0", *options]
    with subprocess.Popen(command, cwd=tmp_path, env=clean_environment()) as first:
        try:
            wait_for(lambda: site.fetches("/1"), 30, "the second page")
        finally:
            end(first, signal.SIGKILL)
            may_answer.set()

    resumed = run_crawl(tmp_path, *options)
    site.pages["/3"] = html("/b.docx")
    retried = run_crawl(tmp_path, "--state", "state", "--retry")

    assert ("Resuming" in resumed.stderr, resumed.status, retried.status) == (True, 0, 0)
    pages = json_lines(written := (tmp_path / "pages.jsonl").read_text())
    assert sorted(page["url"] for page in pages) == sorted(map(site.url, site.pages))
    assert {(p["crawlid"], p["attrs"]["n"], p["status_code"]) for p in pages} == {("mine", 1, 200)}
    sent = [{name.lower(): value for name, value in h.headers.items()} for h in site.fetches()]
    assert {(headers["x-team"], headers["cookie"]) for headers in sent} == {("hush1", "id=hush2")}
    assert "hush" not in f"{written}{resumed}{retried}"
