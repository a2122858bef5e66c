"""A tracked crawl's changes, applied to a folder and written to the other kinds of file."""

import json
import zipfile

import pytest
import yaml

from longline.writers import write_target
from tests.support.written import csv_rows, document, exchange, files_in, page, warc_records

SITE = "https://example.com"


def change(run, kind, path, markdown="text", **more):
    more = {"run": run, "change": kind, "content_hash": "ab", "markdown": markdown} | more
    status = 404 if kind == "removed" else 200
    return page(SITE + path, status_code=status, timestamp=f"2027-01-0{run}", **more)


def texts_in(folder):
    files = files_in(folder)
    listed = yaml.safe_load(files.pop("_left-out.yaml", "left_out: []"))["left_out"]
    texts = {name.removeprefix("example.com/"): document(files[name])[1] for name in files}
    return texts, [entry["url"].removeprefix(SITE) for entry in listed]


def stamps_in(folder):
    return {name: (folder / name).stat().st_ino for name in files_in(folder)}


FIRST = [
    *(change(1, "new", path) for path in ("/same", "/edited", "/a/b/gone", "/emptied")),
    *(change(1, "new", path, None) for path in ('/"é\u2028.pdf', "/gone.pdf", "/filled")),
]
SECOND = [
    change(2, "changed", "/edited", "edited"),
    change(2, "removed", "/a/b/gone"),
    change(2, "removed", "/gone.pdf"),
    change(2, "removed", "/never/there"),
    change(2, "changed", "/emptied", None),
    change(2, "changed", "/filled"),
]


@pytest.mark.parametrize(
    "writings", [[FIRST, SECOND], [FIRST + SECOND], [SECOND + FIRST], [FIRST, SECOND, [], SECOND]]
)
def test_a_folder_has_the_newest_of_each_url_however_the_changes_come(tmp_path, writings):
    for records in writings:
        write_target(str(tmp_path), records)

    texts = {"same.md": "text", "edited.md": "edited", "filled.md": "text"}
    assert texts_in(tmp_path) == (texts, ["/emptied", '/"é\u2028.pdf'])
    assert [path.name for path in tmp_path.rglob("*") if path.is_dir()] == ["example.com"]


def test_files_that_are_right_are_not_rewritten_and_a_removal_counts(tmp_path):
    write_target(str(tmp_path), FIRST + SECOND)
    before = stamps_in(tmp_path)

    assert write_target(str(tmp_path), SECOND) == len(SECOND) - 1
    assert stamps_in(tmp_path) == before


def test_a_removal_deletes_only_longlines_own_file_and_follows_no_link(tmp_path):
    site, outside = tmp_path / "corpus" / "example.com", tmp_path / "outside"
    write_target(f"{outside}/", [change(1, "new", "/a")])
    (site / "folder.md").mkdir(parents=True)
    (site / "notes.md").write_text("mine")
    (site / "away").symlink_to(outside / "example.com")
    (site / "link.md").symlink_to(outside / "example.com" / "a.md")
    before = sorted(tmp_path.rglob("*"))
    paths = "/folder", "/notes", "/away/a", "/link", "/notes.md/a"

    write_target(str(site.parent), [change(2, "removed", path) for path in paths])

    assert sorted(tmp_path.rglob("*")) == before


def test_a_zip_of_changes_lists_them_with_the_removals(tmp_path):
    write_target(str(tmp_path / "a.zip"), [FIRST[2], *SECOND[:2]])

    with zipfile.ZipFile(tmp_path / "a.zip") as packed:
        assert packed.namelist() == ["_changes.yaml", "example.com/edited.md"]
        assert yaml.safe_load(packed.read("_changes.yaml"))["changes"] == [
            {"url": f"{SITE}/a/b/gone", "change": "removed", "file": "example.com/a/b/gone.md"},
            {"url": f"{SITE}/edited", "change": "changed", "file": "example.com/edited.md"},
        ]


def test_a_table_and_an_archive_show_a_removal(tmp_path):
    removal = change(2, "removed", "/", raw=[exchange(b"HTTP/1.1 404 Not Found\r\n\r\n")])

    for name in ("a.csv", "a.warc.gz"):
        write_target(str(tmp_path / name), [removal])

    _, response, metadata = warc_records(tmp_path / "a.warc.gz")
    assert response.http_headers.get_statuscode() == "404"
    for fields in (*csv_rows(tmp_path / "a.csv"), json.loads(metadata.payload)):
        assert (fields["change"], fields["content_hash"]) == ("removed", "ab")
