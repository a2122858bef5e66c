"""What `crawl --track` refuses, and how its changes get from the state folder to `-o`."""

import json
import zipfile

import pytest

from longline.local.crawl.output import pending_file
from longline.local.crawl.plan import Plan
from longline.local.crawl.seeds import LocalSeeds
from longline.local.crawl.tracked.corpus_copy import CorpusCopy
from longline.local.crawl.tracked.delivery import ChangeFile, RunEnding
from longline.local.crawl.tracked.detection import with_tracking_known
from longline.writers import kind_of
from longline_shared.errors import LonglineError
from tests.support.local import json_lines
from tests.support.written import files_in, page

WHOLE = RunEnding(is_over=True, has_reached_all=True, is_afresh=False)


def plan(**given):
    parts = {"urls": [], "seed_file": None, "fields": {}, "spider": "link", "arguments": {}}
    parts |= {"settings": {}, "workers": 1, "state": None, "output": "-", "failures": None}
    return Plan(**parts | given)


def change(number, kind, path, markdown="text"):
    record = page(f"https://a.test/{path}", record_id=f"{number:032}", change=kind)
    return json.dumps(json.loads(record) | {"markdown": markdown}, separators=(",", ":"))


@pytest.fixture
def deliver(tmp_path):
    (state := tmp_path / "state").mkdir()

    def run(name, *records, ending=WHOLE, is_new_run=True, is_killed=False):
        kind = kind_of(f"{tmp_path}/{name}")
        own = plan(output=str(tmp_path / name), kind=kind.name)
        delivery = (CorpusCopy if kind.needs else ChangeFile)(own, state)
        delivery.begin(is_new_run=is_new_run)
        with pending_file(state).open("a") as file:
            file.writelines(f"{record}\n" for record in records)
        delivery.deliver(ending, lambda: False)
        if not is_killed:
            delivery.settle()
        return delivery.warning

    return run


@pytest.mark.parametrize(
    ("given", "command", "words"),
    [
        ({"fields": {"track": True}}, {}, "^Tracking needs --state"),
        ({}, {"track": True}, "line 1: Tracking needs --state"),
        ({"fields": {"schedule": 60}}, {}, "^`schedule` needs a cluster"),
        ({}, {"schedule": 60}, "line 1: `schedule` needs a cluster"),
        ({"fields": {"track": "yes"}}, {}, "true or false"),
        ({"fields": {"track": True}, "state": "s"}, {"track": False}, "both pages and changes"),
        ({"is_afresh": True, "state": "s"}, {}, "--afresh goes with --track"),
    ],
)
def test_what_cannot_be_honoured_is_refused(tmp_path, given, command, words):
    (seeds := tmp_path / "seeds").write_text(json.dumps({"url": "https://a.test/"} | command))

    with pytest.raises(LonglineError, match=words):
        LocalSeeds(with_tracking_known(plan(seed_file=str(seeds), **given)), len)


def test_a_file_gets_each_undelivered_change_once_and_a_retry_adds_to_it(deliver, tmp_path):
    def numbers():
        return [int(r["record_id"]) for r in json_lines((tmp_path / "a.jsonl").read_bytes())]

    deliver("a.jsonl", change(1, "new", "a"), change(1, "new", "a"), is_killed=True)
    deliver("a.jsonl", change(2, "new", "b"))
    deliver("a.jsonl", change(3, "new", "c"), is_new_run=False)
    deliver("a.jsonl", is_new_run=False)
    assert numbers() == [1, 2, 3]
    deliver("a.jsonl")
    assert numbers() == []


def test_a_zip_is_whole_and_a_folder_that_missed_its_run_is_swept_after_a_whole_one(
    deliver, tmp_path
):
    deliver("one/", *(change(n, "new", path) for n, path in enumerate("abc")))
    deliver("a.zip", change(4, "removed", "a"), change(5, "changed", "b", None))
    with zipfile.ZipFile(tmp_path / "a.zip") as packed:
        assert packed.namelist() == ["_left-out.yaml", "a.test/c.md"]

    assert "1 file, such as a.test/a.md" in deliver(
        "one/", ending=WHOLE._replace(has_reached_all=False)
    )
    assert deliver("one/") is None
    assert sorted(files_in(tmp_path / "one")) == ["_left-out.yaml", "a.test/c.md"]
    deliver("one/", change(6, "removed", "b"), change(7, "removed", "c"))
    assert list((tmp_path / "one").iterdir()) == []
