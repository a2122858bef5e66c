"""From the options of `longline crawl` to its commands, and to what a saved state compares."""

import json
import os
import sys
from typing import get_args

import pytest
import typer

from longline import LonglineError
from longline.cli.application import app
from longline.cli.crawl_fields import PageFormat
from longline.local.crawl import launch
from longline.local.crawl.retry_plan import completed
from longline.local.crawl.seeds import LocalSeeds
from longline.local.crawl.state import Attempt, FinishedCrawl, signature_of
from longline_shared.actions.plugins import load_actions
from longline_shared.protocol.commands import CrawlKey, Format, default_crawl
from longline_shared.settings import Settings
from tests.saved import scene

URL = "http://shop.test/"
ALL = [
    *("--depth", "all", "--documents", "-H", "X-B: 2", "-H", "X-A: 1", "--cookie", "a=1"),
    *("--format", "text", "--format", "body"),
    *("--fields", '{"order": "depth", "dont_filter": false}'),
]


@pytest.fixture
def plan_of(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def plan_of(*arguments, seeds=(URL,)):
        plans = []
        monkeypatch.setattr(launch, "run_crawl", lambda plan: plans.append(plan) or 0)
        app(["crawl", *seeds, *arguments], standalone_mode=False)
        plans[0].check(load_actions(Settings.load({})))
        return plans[0]

    return plan_of


def test_a_crawl_without_the_further_options_has_the_signature_that_the_release_saved(plan_of):
    plan = plan_of(*scene.CRAWL, seeds=())
    signature = signature_of(LocalSeeds(plan, json.loads).identity, plan.options, "link", {})
    assert signature == Attempt.load(scene.FOLDER / "format-1").signature


def test_an_option_wins_over_fields_and_fields_over_a_default(plan_of):
    fields = {"maxdepth": 5, "scope": "host", "sitemaps": True, "patience": 3, "cookie": "z=1"}
    fields["headers"] = {"x-a": "old", "X-B": "kept"}

    plan = plan_of("--fields", json.dumps(fields), "--depth=0", "-H", "X-A: new", "--cookie=a=1")

    chosen = [plan.options[name] for name in ("maxdepth", "scope", "sitemaps", "cookie", "headers")]
    assert chosen == [0, "host", True, "a=1", {"X-A": "new", "X-B": "kept"}]
    assert (plan.patience, "patience" in plan.options) == (3, False)


def test_headers_and_cookies_are_read_as_curl_reads_them(plan_of, tmp_path):
    (tmp_path / "h").write_text("# login\r\nAuthorization: Bearer a:b\r\n\r\n")
    headers = ["-H", "accept:a", "--header", "Accept:  b ", "-H", "X-Empty;", "-H", "@h"]

    options = plan_of(*headers, "--cookie", "Cookie: a=1; b=2;", "--cookie", "c=3").options

    assert options["headers"] == {"Accept": "a, b", "Authorization": "Bearer a:b", "X-Empty": ""}
    assert options["cookie"] == "a=1; b=2; c=3"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-H", "A: 1", "-H", "Bearer hush:1"], "-H number 2 is not a header"),
        (["-H", "X-Key:", "hush"], "-H number 1 is not a header"),
        (["-H", "X-Key: hush\r\nB: 1"], "control character"),
        (["-H", "X-Key: hush\udcff"], "not UTF-8"),
        (["-H", "X-Key: " + "hush" * 3000], "-H: .*8000 characters"),
        (["-H", "Content-Length: 1"], "-H: .*Length follows from the body"),
        (["-H", "@-", "--from-file", "-"], "not both"),
        (["--cookie", "hush"], "reads no cookie file"),
        (["--fields", '{"cookie": "hush"'], "takes a JSON object"),
        (["--fields", '{"cooky": "hush"}'], "--fields: cooky: unknown key"),
        (["--fields", '{"url": "hush"}'], "cannot hold `url`"),
        (["--fields", '{"spiderid": "hush"}'], "Use --spider"),
        (["--fields", '{"patience": "hush"}'], "--fields: patience"),
        (["--fields", '{"deny_extensions": "hush"}', "--documents"], "--fields: deny_extensions"),
    ],
)
def test_a_slip_is_named_without_its_value(plan_of, arguments, message):
    with pytest.raises(LonglineError, match=message) as raised:
        plan_of(*arguments)
    assert "hush" not in str(raised.value)


@pytest.mark.parametrize("depth", ["-1", "1.5", "deep", "9" * 13])
def test_a_depth_is_a_count_or_all(plan_of, depth):
    with pytest.raises(typer.BadParameter, match="nor `all`"):
        plan_of("--depth", depth)


def test_documents_come_off_whichever_list_of_extensions_applies(plan_of):
    denied = set(plan_of("--documents").options["deny_extensions"])
    assert denied >= {"jpg", "zip", "gz", "exe"}
    assert not denied & {"pdf", "docx", "xls", "pptx", "odt"}

    own = ["--fields", '{"deny_extensions": [".PDF", "png"]}']
    assert plan_of("--documents", *own).options["deny_extensions"] == ["png"]
    assert "deny_extensions" not in plan_of("--documents", "--spider", "mine").options


def test_fields_name_the_crawl_and_lie_under_a_tables_attrs(plan_of, tmp_path):
    (tmp_path / "s").write_text(f"url,sku\n{URL}a,7\n")
    fields = {"crawlid": "c", "dont_filter": True, "attrs": {"sku": 0, "by": "me"}}
    seeds = LocalSeeds(plan_of("--from-file", "s", "--fields", json.dumps(fields)), json.loads)

    ids = default_crawl("link")
    _, row = map(json.loads, seeds.commands(ids | {"dont_filter": False}))

    assert seeds.crawls(ids) == {CrawlKey("default", "c", "link")}
    assert (row["crawlid"], row["dont_filter"]) == ("c", True)
    assert row["attrs"] == {"sku": "7", "by": "me"}


def test_format_offers_what_a_command_takes():
    assert tuple(PageFormat) == get_args(Format)


@pytest.mark.parametrize(
    ("arguments", "kind", "formats"),
    [
        (["-o", "a.csv"], "csv", None),
        (["-o", "a.csv.gz"], "jsonl", None),
        (["-o", "pipe.warc.gz"], "jsonl", None),
        (["-o", "a.warc.gz"], "warc.gz", ["raw"]),
        (["-o", "a.warc.gz", "--format", "text"], "warc.gz", ["raw", "text"]),
        (["-o", "new/"], "markdown", ["markdown"]),
        (["-o", ".", "--fields", '{"formats": ["body"]}'], "markdown", ["body", "markdown"]),
        (["-o", "a.zip", "--spider", "mine"], "markdown.zip", None),
        (["--format", "text", "--fields", '{"formats": ["raw"]}'], "jsonl", ["text"]),
    ],
)
def test_the_outputs_name_gives_its_kind_and_adds_its_format(plan_of, arguments, kind, formats):
    os.mkfifo("pipe.warc.gz")
    plan = plan_of(*arguments)
    assert (plan.kind, plan.options.get("formats")) == (kind, formats)


def test_a_commands_own_formats_gain_the_outputs(plan_of, tmp_path):
    (tmp_path / "s").write_text(json.dumps({"url": URL, "formats": ["text"]}))
    seeds = LocalSeeds(plan_of("--from-file", "s", "-o", "a.warc.gz"), json.loads)

    assert [json.loads(each)["formats"] for each in seeds.commands({})] == [
        ["raw"],
        ["raw", "text"],
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--format", "text", "--spider", "mine"], "--format: only the built-in spiders"),
        (["-o", "new/", "--fields", '{"formats": "raw"}'], "--format: .* valid (list|array)"),
        (["--failures", "a.csv"], "Name it a.jsonl"),
        (["--failures", "."], "it is a folder"),
        (["-o", "seeds.csv/"], "it is not a folder"),
        (["-o", "no/new/"], "there is no folder no"),
        (["-o", "seeds.csv", "--from-file", "seeds.csv"], "holds the seeds"),
    ],
)
def test_an_output_that_cannot_be_is_refused(plan_of, tmp_path, arguments, message):
    (tmp_path / "seeds.csv").touch()
    with pytest.raises(LonglineError, match=message):
        plan_of(*arguments)


def test_a_missing_library_is_named_before_anything_starts(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)

    with pytest.raises(LonglineError, match=r"longline\[parquet\]"):
        app(["crawl", "--spider=no", "--state=s", "-o", "a.parquet"], standalone_mode=False)

    assert list(tmp_path.iterdir()) == []


def finish(plan, directory):
    FinishedCrawl(
        **{name: getattr(plan, name) for name in ("options", "spider", "arguments", "settings")},
        **{"attempt": Attempt(signature=""), "keys": set(), "output": "-", "failures": None},
    ).save(directory)


@pytest.mark.parametrize("again", [[], ALL, ["--documents"], ["-H", "x-a: 1", "-H", "x-b: 2"]])
def test_a_retry_has_the_crawls_options_in_their_order(plan_of, tmp_path, again):
    finish(first := plan_of(*ALL), tmp_path)
    retry = completed(plan_of("--state", ".", "--retry", *again))
    assert json.dumps(retry.options) == json.dumps(first.options)


@pytest.mark.parametrize(
    "other", [["--documents"], ["--cookie", "a=2"], ["--fields", '{"dont_filter": false}']]
)
def test_a_retry_cannot_change_them(plan_of, tmp_path, other):
    finish(plan_of("--cookie", "a=1"), tmp_path)
    with pytest.raises(LonglineError, match="other seeds or options"):
        completed(plan_of("--state", ".", "--retry", *other))
