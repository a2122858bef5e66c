"""What all kinds of file have in common: names, streams, failures and memory."""

import gzip
import io
import os
import subprocess
import sys
import tracemalloc
import zipfile
from types import SimpleNamespace

import pyarrow
import pyarrow.parquet
import pytest

from longline.writers import KINDS, check, kind_of, parquet_table, write_stream, write_target
from longline_shared.errors import LonglineError
from tests.support.written import exchange, item, page

STREAMS = [name for name in KINDS if name != "markdown"]
RECORDS = [page(markdown="Hello", raw=[exchange(body=b"Hello")]), item(price=3)]
READERS = {
    "jsonl.gz": gzip.decompress,
    "warc.gz": gzip.decompress,
    "parquet": lambda data: pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data)),
    "markdown.zip": lambda data: zipfile.ZipFile(io.BytesIO(data)),
}


def failing():
    yield from RECORDS
    raise LonglineError("expired")


@pytest.mark.parametrize(
    ("target", "name"),
    [
        *((f"a.b{kind.suffix}", name) for name, kind in KINDS.items()),
        ("A.CSV", "csv"),
        (".", "markdown"),
        ("-", "jsonl"),
        ("/dev/null", "jsonl"),
        ("/dev/stdout", "jsonl"),
    ],
)
def test_a_name_says_its_kind(target, name):
    assert kind_of(target).name == name


@pytest.mark.parametrize("target", ["", "pages", "a.warc", "a.csv.gz"])
def test_another_name_gets_the_list_of_kinds(target):
    with pytest.raises(LonglineError, match=r"\.jsonl\.gz, \.csv, .* or in /"):
        kind_of(target)


def test_a_missing_library_gets_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)

    with pytest.raises(LonglineError, match=r"pip install 'longline\[parquet\]'"):
        check(KINDS["parquet"])


def test_the_package_is_light_to_import():
    code = "import sys, longline.writers; print({'pyarrow', 'pydantic'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"set()\n"


@pytest.mark.parametrize("records", [RECORDS, []], ids=["some", "none"])
@pytest.mark.parametrize("name", READERS)
def test_a_stream_needs_only_write(name, records):
    pieces = []

    assert write_stream(KINDS[name], records, SimpleNamespace(write=pieces.append)) == len(records)

    assert {type(piece) for piece in pieces} == {bytes}
    READERS[name](b"".join(pieces))


@pytest.mark.parametrize("name", READERS)
def test_a_stream_that_breaks_off_cannot_pass_for_a_whole_one(name):
    out = io.BytesIO()

    with pytest.raises(LonglineError, match="expired"):
        write_stream(KINDS[name], failing(), out)

    with pytest.raises((EOFError, zipfile.BadZipFile, pyarrow.ArrowInvalid)):
        READERS[name](out.getvalue())


def test_parquet_gets_no_footer_after_an_interruption_among_its_rows(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(parquet_table, "_column", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_stream(KINDS["parquet"], RECORDS, out := io.BytesIO())

    assert out.getvalue() == b"PAR1"


@pytest.mark.parametrize("name", STREAMS)
def test_a_file_is_replaced_only_by_a_whole_one(tmp_path, name):
    (target := tmp_path / f"a{KINDS[name].suffix}").write_bytes(b"old")

    with pytest.raises(LonglineError, match="expired"):
        write_target(str(target), failing())

    assert (list(tmp_path.iterdir()), target.read_bytes()) == ([target], b"old")
    assert write_target(str(target), RECORDS) == 2
    assert target.read_bytes() != b"old"


def test_a_pipe_is_written_into_and_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "a.jsonl.gz")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_target(str(pipe), RECORDS)

        assert (gzip.decompress(reader.read()).splitlines(), pipe.is_fifo()) == (RECORDS, True)


def test_a_dash_is_standard_output(capsysbinary):
    assert write_target("-", RECORDS) == 2
    assert capsysbinary.readouterr().out.splitlines() == RECORDS


@pytest.mark.parametrize("name", ["no/a.csv", "no/a/", "file/"])
def test_a_target_that_cannot_be_written_gets_one_message(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(LonglineError, match="Cannot write to "):
        write_target(f"{tmp_path}/{name}", RECORDS)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /dev/full")
@pytest.mark.parametrize("name", STREAMS)
def test_a_full_disk_gets_one_message(name):
    large = item(noise=os.urandom(100_000).hex())
    with pytest.raises(LonglineError, match="Cannot write to /dev/full: No space left"):
        write_target("/dev/full", [large], KINDS[name])


@pytest.mark.parametrize("kind", [kind for kind in KINDS.values() if kind.needs])
def test_a_page_without_the_format_says_what_the_crawl_needs(tmp_path, kind):
    with pytest.raises(LonglineError, match=rf'example.com/ has none.*"formats": \["{kind.needs}"'):
        write_target(f"{tmp_path}/a{kind.suffix}", [page(body="Hello")])


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_an_item_may_be_nested_as_deeply_as_a_worker_can_write(tmp_path, kind):
    deep = item()[:-1] + b', "tree": ' + b'{"a": ' * 230 + b"1" + b"}" * 231
    assert write_target(f"{tmp_path}/a{kind.suffix}", [deep]) == 1


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_records_are_not_kept_in_memory(tmp_path, kind, monkeypatch):
    monkeypatch.setattr(parquet_table, "_GROUP_BYTES", 200_000)
    write_target(target := f"{tmp_path}/a{kind.suffix}", RECORDS)
    text, raw = "word " * 8_000, [exchange(body=b"word " * 8_000)]
    records = (page(f"https://example.com/{n}", markdown=text, raw=raw) for n in range(100))
    tracemalloc.start()
    try:
        write_target(target, records)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()
