"""Which records a local crawl's result is made from, as one crawl follows another in a state."""

from contextlib import closing
from dataclasses import replace

import pytest

from longline.local.crawl.conversion import Conversion
from longline.local.crawl.output import Output
from longline.local.crawl.plan import Plan
from longline_shared.errors import LonglineError
from tests.support.written import csv_rows, item


@pytest.fixture
def run(tmp_path):
    """A crawl that fetches one item. Gives the numbers of the items in its result."""

    def run(name, number, *, fresh=True, keep=True, is_stopped=False):
        plan = plan_for(tmp_path, name)
        with Conversion(plan, tmp_path) as conversion:
            conversion.records.touch()  # As a worker does, when it starts.
            conversion.prepare(fresh=fresh, keep=keep)
            with conversion.records.open("ab" if keep else "wb") as records:
                records.write(item(n=number) + b"\n")
            conversion.deliver(True, lambda: is_stopped)
        return [int(row["n"]) for row in csv_rows(tmp_path / name)]

    return run


def plan_for(state, name):
    return Plan([], None, {}, "own", {}, {}, 1, state, str(state / name), None, kind="csv")


def test_an_incremental_crawl_adds_only_to_the_file_that_its_records_are_of(run, tmp_path):
    assert [run("a", 1), run("a", 2), run("b", 3)] == [[1], [1, 2], [3]]

    with pytest.raises(LonglineError, match=r"Cannot add to .*/a: "):
        run("a", 4)

    assert (len(csv_rows(tmp_path / "a")), run("b", 5)) == (2, [3, 5])
    (tmp_path / "b").unlink()
    assert run("b", 6) == [6]


def test_a_resumed_crawl_takes_its_records_to_another_name(run, tmp_path, capsys):
    with pytest.raises(SystemExit, match="130"):
        run("a", 1, keep=False, is_stopped=True)

    assert "fetched-records.jsonl, as JSON Lines. Run the same" in capsys.readouterr().err
    assert (run("b", 2, fresh=False), (tmp_path / "a").exists()) == ([1, 2], False)


def test_a_file_is_not_made_anew_from_records_that_were_removed(run, tmp_path):
    run("a", 1, keep=False)
    (tmp_path / "fetched-records.jsonl").unlink()

    for _ in range(2):
        with pytest.raises(LonglineError, match="Cannot add to"):
            run("a", 2, fresh=False)


def test_a_result_that_the_release_began_as_json_lines_is_taken_over(run, tmp_path):
    (tmp_path / "a").write_bytes(item(n=1) + b"\n")

    assert run("a", 2, fresh=False) == [1, 2]


def test_a_later_crawl_into_json_lines_does_not_inherit_the_records(run, tmp_path):
    run("a", 1, keep=False)
    plan = replace(plan_for(tmp_path, "b"), kind="jsonl")
    with closing(Output(plan, tmp_path, tmp_path, None)) as output:
        output.prepare(fresh=True, keep=False)

    assert run("c", 2, fresh=False) == [2]
