"""What `longline crawl` makes of its files and arguments."""

import json

import pytest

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


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["seeds.txt"], "Use --from-file seeds.txt"),
        (["myspider"], "use --spider myspider"),
        (["--spider", "bad.py"], "bad.py, line 2: SyntaxError: "),
        (["--spider", "bad.py", "-o", "no/x.jsonl"], "there is no folder no."),
        (["--spider", "bad.py", "-o", "x.tsv"], "Name it x.jsonl"),
    ],
)
def test_a_slip_gets_one_line_that_says_what_to_do(tmp_path, arguments, message):
    (tmp_path / "seeds.txt").touch()
    (tmp_path / "bad.py").write_text("import scrapy\ndef (\n")

    result = run_crawl(tmp_path, *arguments)

    (line,) = result.stderr.splitlines()
    assert (result.status, line.startswith("Error: "), message in line) == (1, True, True)


def test_a_failed_import_shows_only_the_users_frames(tmp_path):
    (tmp_path / "bad.py").write_text("import json\njson.loads('x')\n")

    said = run_crawl(tmp_path, "--spider", "bad.py", "-o", "x.json").stderr

    assert (said.count('File "'), said.count("JSON Lines")) == (1, 1)
    assert 'bad.py", line 2' in said
    assert "JSONDecodeError" in said
