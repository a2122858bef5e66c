"""What `longline crawl` makes of its files and arguments."""

import json

from tests.support.local import run_crawl
from tests.support.site import Reply, html


def test_a_tables_cells_reach_the_records_past_a_bad_row(tmp_path, make_site):
    site = make_site(default="page")
    (tmp_path / "s.csv").write_text(f"sku,url\n1,ftp://x.example\n007,{site.url()}\n")

    result = run_crawl(tmp_path, "--from-file", "s.csv")

    assert (result.status, [page["attrs"] for page in result.pages]) == (0, [{"sku": "007"}])
    assert result.stderr.startswith("s.csv, line 2: ")
    assert result.stderr.endswith("Left out 1 bad line of s.csv.\n")


def test_commands_keep_their_own_fields_and_are_all_waited_for(tmp_path, make_site):
    site = make_site({"/a": html("/x"), "/b": html("/slow"), "/slow": Reply("late", delay=1)})
    commands = [
        {"url": site.url("/a"), "maxdepth": 0, "more": True},
        {"action": "stop", "appid": "shop", "crawlid": "c", "uuid": "u"},
        {"url": site.url("/b"), "appid": "shop", "crawlid": "c"},
        {"url": site.url("/c"), "spiderid": "other"},
    ]

    lines = "\n".join(map(json.dumps, commands)).encode()
    result = run_crawl(tmp_path, "--from-file", "-", stdin=lines)

    assert {page["url"]: (page["appid"], page["crawlid"]) for page in result.pages} == {
        site.url("/a"): ("default", "link"),
        site.url("/b"): ("shop", "c"),
        site.url("/slow"): ("shop", "c"),
    }
    for said in ("line 2: an action", "line 4: spiderid", "3 pages", "Left out 2 bad lines"):
        assert said in result.stderr
