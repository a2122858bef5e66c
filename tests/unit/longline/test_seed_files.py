"""Seeds as people have them: tables with no heading or with titles, archives and workbooks."""

import bz2
import datetime
import gzip
import io
import json
import lzma
import os
import subprocess
import sys
import tarfile
import threading
import tracemalloc
import zipfile

import openpyxl
import pytest

from longline import LonglineError
from longline.inputs.files import read_lines
from longline.inputs.lines import BadLines
from longline.inputs.reader import read_entries

A, B = "http://shop.test/a", "https://mill.test/b?q=1"
TABLE = f"sku,url\n007,{A}\n8,{B}\n".encode()
ROWS = [{"url": A, "attrs": {"sku": "007"}}, {"url": B, "attrs": {"sku": "8"}}]


def read_file(file):
    bad = BadLines("f")
    entries = read_entries(read_lines(file), bad)
    return [entry if isinstance(entry, str) else entry.fields for entry in entries], bad


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "seeds.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(str(path))

    return read


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


def encrypted():
    data = bytearray(zipped({"a.csv": TABLE}))
    data[data.index(b"PK\1\2") + 8] |= 1
    return bytes(data)


def tarred():
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"))
    return data.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        "1,shop.test\n2,mill.test\n",
        '"1";"shop.test"\r\n"2";"mill.test"\r\n',
        "1\tshop.test\t9.5\n2\tmill.test\t8.25\n",
        "1|shop.test\n2|mill.test\n",
        "1, shop.test, site\n# 7,old.test,site\n2, mill.test, site\n",
        "shop.test,1\nmill.test,2\n",
        "Top sites,\n\n1,shop.test\n2,mill.test\n",
        "Domains;;\nshop.test;Shop;x\nmill.test;Mill;y\n",
        "Domains\n1,shop.test\n2,mill.test\n",
        "#N/A,shop.test\n#DIV/0!,mill.test\n",
        "```csv\n1,shop.test\n2,mill.test\n```\n",
        "shop.test;;\nmill.test;;\n",
    ],
)
def test_a_ranking_with_no_heading_gives_its_domains(read, text):
    entries, bad = read(text)
    assert (entries, bad.causes) == (["shop.test", "mill.test"], [])


@pytest.mark.parametrize(
    "text",
    [
        f"{A},Shop\n{B},The mill\n",
        f"{A}, Shop\n{B}, Mill\n",
        f'{A},Shop\n{B},"Mill, old"\n',
        f"{A}\tShop\n{B}\tMill\n",
        f"Shop,{A}\nMill,{B}\n",
        f"shop.test;{A}\nmill.test;{B}\n",
        f"{A},Shop\n{B},\n",
        f"{A},Shop,\n{B},,\n",
    ],
)
def test_a_label_is_no_part_of_its_url_and_a_note_says_so(read, text):
    entries, bad = read(text)
    assert (entries, bad.causes) == ([A, B], [])
    assert "the seeds are taken from column" in bad.remarks[0]


@pytest.mark.parametrize(
    "text",
    [
        f"{A},Shop\n",
        f"{A},Shop\n{B},Mill\n",
        f"{A},shop.test\n{A}2,mill.test\n",
        f"{A};shop;1\n{A}2;mill;2\n",
        f"{A}|Shop\n{B}|Mill\n",
        f"{A},1\n{A}2,2\n{B}\n",
        f"Seeds\n{A},Shop\n{B},News/Trade\n",
    ],
)
def test_what_could_be_a_label_or_the_urls_end_stops_with_both_remedies(read, text):
    with pytest.raises(LonglineError, match=r"could start a label.*`url.label`.*`url` for whole"):
        read(text)


def test_each_remedy_settles_the_doubt(read):
    assert read(f"url\n{A},Shop\n")[0] == [f"{A},Shop"]
    assert read(f"url,label\n{A},Shop\n")[0] == [{"url": A, "attrs": {"label": "Shop"}}]


@pytest.mark.parametrize(
    "end", ["/Paris,_Texas", "/@1.5,2.5,15z/data", "/7,114,title.html", ";sid=1", "?ll=1.5,2.5"]
)
def test_a_urls_own_commas_stay(read, end):
    entries, bad = read(f"{A}{end}\n{A}2{end}\n")
    assert (entries, bad.causes) == ([A + end, f"{A}2{end}"], [])


def test_a_rare_line_that_may_have_a_label_is_pointed_out_once(read):
    urls = [A, B] * 40 + [f"{A},Shop", f"{B},Mill"]
    entries, bad = read("\n".join(urls))
    (remark,) = bad.remarks
    assert (entries, "line 81" in remark) == (urls, True)


def test_two_columns_of_urls_are_not_guessed_between(read):
    with pytest.raises(LonglineError, match="columns 1 and 2 could each hold the seeds"):
        read(f"{A},{B}\n{B},{A}\n")


def test_bad_rows_of_a_ranking_are_named(read):
    entries, bad = read("1,oops\n2,shop.test\n3\n4,a.test,x\n5,mill.test\n6,\n7,b.test\n")
    assert entries == ["shop.test", "mill.test", "b.test"]
    assert [number for number, _ in bad.causes] == [1, 3, 4, 6]


@pytest.mark.parametrize(
    "titles",
    [
        "Seeds;;\n",
        "Seeds\n",
        "URLs;\n;\n",
        ";Links\n",
        "Spring crawl, second try\nMade by;Ann\n\n",
        "Site;Shop\nDate;2024-01-02\n",
        "Export of https://shop.test/;\n",
        "Source;https://lists.test/\n",
        "[draft] Seeds;\n",
    ],
)
def test_titles_above_the_heading_change_nothing(read, titles):
    entries, bad = read(f"{titles}url;sku\n{A};007\n{B};8\n")
    assert (entries, bad.causes) == (ROWS, [])


def test_a_seed_above_a_heading_is_never_dropped_in_silence(read):
    entries, bad = read(f"{A}\nurl\n{B}\n")
    assert (entries, [number for number, _ in bad.causes]) == ([A, B], [2])
    entries, bad = read(b"http://first.test/\n" + TABLE)
    assert (entries, [number for number, _ in bad.causes]) == (ROWS, [1])


def test_a_lone_name_over_a_lone_column_is_its_heading(read):
    assert read(f"Seeds;;\n{A};;\n")[0] == [A]


def test_a_heading_may_have_a_name_like_a_hosts(read):
    assert read(f"link,meta.title\n{A},x\n")[0] == [{"url": A, "attrs": {"meta.title": "x"}}]


PACKED = {
    "gzip": gzip.compress(TABLE[:20]) + gzip.compress(TABLE[20:]),
    "bzip2": bz2.compress(TABLE),
    "xz": lzma.compress(TABLE),
    "zip": zipped({"d/": "", "d/a.csv": TABLE, "__MACOSX/d/._a.csv": "x", "d/.DS_Store": "x"}),
    "gzip in zip": zipped({"a.gz": gzip.compress(TABLE)}),
    "xlsx": workbook(one=[["Seeds"], [], ["sku", "url"], ["007", A], [8, B]]),
    "xlsx in zip": zipped({"a.xlsx": workbook(one=[["sku", "url"], ["007", A], [8.0, B]])}),
}


@pytest.mark.parametrize("kind", PACKED)
def test_a_packed_file_gives_its_rows_whatever_its_name(read, kind):
    entries, bad = read(PACKED[kind])
    assert (entries, bad.causes) == (ROWS, [])


@pytest.mark.parametrize("kind", PACKED)
def test_a_packed_file_may_trickle_in_on_standard_input(monkeypatch, kind):
    reading, writing = os.pipe()

    def trickle():
        with os.fdopen(writing, "wb", buffering=0) as pipe:
            pipe.writelines(bytes([byte]) for byte in PACKED[kind])

    (writer := threading.Thread(target=trickle)).start()
    with os.fdopen(reading) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert read_file("-")[0] == ROWS
    writer.join()


UNREADABLE = {
    "an .xls or password-protected": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600),
    "is encrypted": encrypted(),
    r"holds 2 files \(a.csv, b.csv\)": zipped({"a.csv": TABLE, "b.csv": TABLE}),
    "holds no file": zipped({}),
    "no .xlsx workbook": zipped({"mimetype": "", "content.xml": ""}),
    "a tar archive": tarred(),
    "Zstandard": b"\x28\xb5\x2f\xfd\0",
    "cut short .Compressed file ended": gzip.compress(TABLE)[:-9],
    "cut short .File is not a zip": PACKED["xlsx"][:-200],
    "workbook is damaged": zipped({"xl/workbook.xml": "<"}),
    "packed more than 3 times": gzip.compress(gzip.compress(PACKED["gzip in zip"])),
    "a line of 16,000,000": gzip.compress(b"x" * 16_000_001, 1),
    "line 1: not UTF-8": gzip.compress(TABLE.decode().encode("utf-16")),
}


@pytest.mark.parametrize("message", UNREADABLE)
def test_what_cannot_be_read_is_named(read, message):
    with pytest.raises(LonglineError, match=message):
        read(UNREADABLE[message])


def test_a_workbooks_cells_are_read_as_they_are_shown(read):
    day = datetime.datetime(2024, 1, 2)
    heading = ["url", "a, b, c, d, e, f", "day", "ok", "sum", "last"]
    rows = [heading, [f"{A},x", 'two\n"lines"', day, True, 0.1 + 0.2], ["oops"]]

    (entry,), bad = read(workbook(one=rows))

    values = ['two\n"lines"', "2024-01-02", "TRUE", "0.3", ""]
    assert entry == {"url": f"{A},x", "attrs": dict(zip(heading[1:], values, strict=True))}
    assert [number for number, _ in bad.causes] == [3]


@pytest.mark.parametrize(
    "rows", [[[f"{A},x"], [B]], [[f"{A},x"], [B, "Mill"]], [[None, 1, f"{A},x"], [None, 2, B]]]
)
def test_a_workbook_needs_no_heading(read, rows):
    entries, bad = read(workbook(one=rows))
    assert (entries, bad.causes) == ([f"{A},x", B], [])


def test_the_first_visible_sheet_with_content_is_read_and_the_others_are_named(read, capsys):
    assert read(workbook(hidden=[[B]], one=[[A]], two=[[B]], empty=[]))[0] == [A]
    assert capsys.readouterr().err.endswith("only sheet 'one' is read, not 'two'.\n")


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: zipped({"a": data})])
def test_a_packed_list_is_not_held_in_memory(tmp_path, pack):
    (file := tmp_path / "f").write_bytes(pack(f"{A}{'x' * 1000}\n".encode() * 10_000))

    tracemalloc.start()
    count = sum(1 for _ in read_entries(read_lines(str(file)), BadLines("f")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert (count, peak < 1_000_000) == (10_000, True)


def test_feed_reads_a_packed_ranking_without_loading_the_workbook_library(tmp_path):
    arguments = ["feed", "-", "--check", "--appid=shop", "--crawlid=c", "-sKAFKA_HOSTS="]
    ended = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "longline", *arguments],
        input=zipped({"top-1m.csv": "1,shop.test\n2,mill.test\n"}),
        env={"XDG_STATE_HOME": str(tmp_path)},
        capture_output=True,
        check=True,
    )

    assert json.loads(ended.stdout.splitlines()[0])["urls"] == ["shop.test", "mill.test"]
    assert b"openpyxl" not in ended.stderr
