"""A Markdown corpus: its names, its files, and what it leaves alone."""

import io
import os
import re
import unicodedata
import zipfile
from itertools import product
from pathlib import PurePosixPath

import pytest
import yaml

from longline.writers import write_target
from longline.writers.markdown import zip_stream
from longline.writers.markdown.names import page_name
from longline.writers.spools import DiskMap
from longline_shared.errors import LonglineError
from tests.support.written import TIME, document, files_in, item, page

SITE = "https://example.com"
TEXTS = [
    "no",
    "1e3",
    "a: b # c",
    "x\n---\nurl: y",
    "\"'\\",
    "!!set",
    "\x85\u2028\x7f\0😀\ufffe",
    "",
]


@pytest.fixture(params=["corpus/", "corpus.zip"])
def corpus(request, tmp_path):
    """Gives the count and the files."""

    def write(*records):
        count = write_target(f"{tmp_path}/{request.param}", records)
        if request.param == "corpus/":
            return count, files_in(tmp_path / "corpus")
        with zipfile.ZipFile(tmp_path / "corpus.zip") as packed:
            assert len(set(packed.namelist())) == len(packed.namelist())
            return count, {name: packed.read(name) for name in packed.namelist()}

    return write


@pytest.mark.parametrize(
    ("url", "name"),
    [
        (f"{SITE}/", "example.com/index.md"),
        (f"{SITE}/a", "example.com/a.md"),
        (f"{SITE}/a/", "example.com/a/index.md"),
        (f"{SITE}/a/b.html", "example.com/a/b.html.md"),
        ("http://example.com:8080/a", "example.com+http+8080/a.md"),
        (f"{SITE}/Docs/API?page=2", "example.com/docs/api-page-2~ID.md"),
        (f"{SITE}/%E6%97%A5%E6%9C%AC/caf%C3%A9", "example.com/日本/café~ID.md"),
        (f"{SITE}/हिन्दी, b", "example.com/हिन्दी-b~ID.md"),
        (f"{SITE}/a.md/nul.txt", "example.com/a_md/nul_.txt~ID.md"),
        (f"{SITE}/..%2F..%2Fetc/.git", "example.com/etc/git~ID.md"),
    ],
)
def test_a_name_reads_like_its_url(url, name):
    assert re.sub("~[0-9a-f]{16}", "~ID", page_name(url)) == name


def test_no_two_urls_meet_and_none_leaves_the_folder():
    origins = [SITE, f"{SITE}.", f"{SITE}:1", "http://example.com", "https://_items", "https://.."]
    parts = [
        "",
        "a",
        "A",
        "%61",
        "a.md",
        "a.MD.",
        "a_md",
        "index",
        "index.md",
        "..",
        "%2e%2e",
        "con",
    ]
    parts += ["con_", "\\..\\", "%00", "é", "e\u0301", "a?", "a?b", "a-b", "é" * 300, "a/" * 300]
    urls = {"/".join(each) for n in (1, 2) for each in product(origins, *[parts] * n)}
    urls |= {"", "/", "file:///etc/passwd", "None://a/", "https://[::1]/", f"https://{'a' * 300}/"}

    names = [unicodedata.normalize("NFD", page_name(url)).casefold() for url in urls]

    assert len(set(names)) == len(urls)
    assert not {str(folder) for name in names for folder in PurePosixPath(name).parents} & {*names}
    for name in map(page_name, urls):
        assert len(name.encode()) < 260
        assert re.fullmatch(r"(?!_)([^./\\\0][^/\\\0]*(?<!\.)/)+[^./\\\0][^/\\\0]*\.md", name), name


def test_a_page_is_its_front_matter_and_its_markdown(corpus):
    first = page(f"{SITE}/a", markdown="# A\n\né", title="A", language=None, body="<h1>")

    count, files = corpus(first, page(f"{SITE}/a/b", markdown=""))

    assert (count, sorted(files)) == (2, ["example.com/a.md", "example.com/a/b.md"])
    assert files["example.com/a.md"].decode() == (
        f'---\ngenerator: longline\nurl: "{SITE}/a"\ntitle: "A"\ntimestamp: "{TIME}"\n'
        "---\n\n# A\n\né\n"
    )


def test_values_come_back_from_front_matter_as_they_were(corpus):
    fields = {text: text for text in [*TEXTS, "k" * 2_000]} | {"x": [1e100, 1e-7, 2**70, None]}

    _, files = corpus(item(fields, nested=fields, generator="own", markdown="Text"))

    head, text = document(*files.values())
    assert ({key: head[key] for key in fields}, head["nested"], text) == (fields, fields, "Text")
    assert (head["generator"], head["generator_"]) == ("longline", "own")


def test_every_item_gets_a_file_whose_name_is_the_same_in_the_next_crawl(corpus):
    items = [{"url": SITE, "title": "Red hat"}, {"url": SITE, "title": "../x"}, {"n": 1}, {"n": 1}]

    count, files = corpus(*map(item, items))

    names = sorted(re.sub("~[0-9a-f]{16}", "", name) for name in files)
    assert (count, names) == (4, [f"_items/{n}.md" for n in ("item-2", "item", "red-hat", "x")])
    again = (item(each, record_id="1", crawlid="c2") for each in reversed(items))
    assert corpus(*again)[1].keys() == files.keys()


@pytest.mark.parametrize("step", [1, -1])
def test_a_url_gets_its_newest_good_page_and_the_rest_is_listed(corpus, step):
    records = [
        page(markdown="old", timestamp="2027-01-01"),
        page(markdown="new", timestamp="2027-01-02"),
        page(markdown="down", timestamp="2027-01-03", status_code=502),
        page(f"{SITE}/gone", markdown="Not found", status_code=404),
        page(f"{SITE}/a.pdf", markdown=None, body="JVBERg=="),
    ]

    count, files = corpus(*records[::step])

    assert yaml.safe_load(files.pop("_left-out.yaml"))["left_out"] == [
        {"url": f"{SITE}/a.pdf", "why": "no text"},
        {"url": f"{SITE}/gone", "why": "status 404"},
    ]
    assert (count, [document(content)[1] for content in files.values()]) == (1, ["new"])
    assert "_left-out.yaml" not in corpus(*records[:3])[1]


def test_only_longlines_own_files_are_replaced_and_no_link_is_followed(tmp_path):
    site, outside = tmp_path / "corpus" / "example.com", tmp_path / "outside"
    write_target(f"{outside}/", [page(markdown="outside")])
    write_target(f"{site.parent}/", [page(f"{SITE}/own", markdown="old")])
    (site / "own.md").chmod(0o600)
    for name in ("notes.md", "file", "../_left-out.yaml"):
        (site / name).write_text("mine")
    (site / "folder.md").mkdir()
    os.mkfifo(site / "pipe.md")
    (site / "away").symlink_to(outside / "example.com")
    (site / "link.md").symlink_to(outside / "example.com" / "index.md")
    (site / "dangling.md").symlink_to(outside / "new.md")
    (site / ".own.md.longline").symlink_to(outside / "new.md")
    before = files_in(tmp_path)
    paths = ["notes", "file/a", "folder", "pipe", "away/", "link", "dangling", "own"]

    with pytest.raises(LonglineError, match=r"lacks 7 files, such as example\.com/notes\.md"):
        write_target(str(site.parent), [page(f"{SITE}/{path}", markdown="new") for path in paths])

    after, own = files_in(tmp_path), "corpus/example.com/own.md"
    assert (document(before.pop(own))[1], document(after.pop(own))[1]) == ("old", "new")
    assert (after, (site / "own.md").stat().st_mode & 0o777) == (before, 0o600)


def test_a_zip_may_pass_four_gigabytes(tmp_path):
    directory = DiskMap()
    with (tmp_path / "sparse.zip").open("wb") as out:
        stream = zip_stream._ZipStream(out, directory)
        stream.add("first.md", [b"first"])
        stream._position = out.seek(2**32, io.SEEK_CUR)
        stream.add("last.md", [b"la", b"st"])
        stream.finish()
    directory.close()

    with zipfile.ZipFile(tmp_path / "sparse.zip") as packed:
        assert list(map(packed.read, packed.namelist())) == [b"first", b"last"]
