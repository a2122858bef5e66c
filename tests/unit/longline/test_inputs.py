"""Seed lists and command files, as people save and type them."""

import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import longline
from longline.inputs.files import read_lines
from longline.inputs.lines import BadLines
from longline.inputs.reader import read_entries
from longline.inputs.url_lists import _PLAIN, _PLAIN_HOST
from longline_shared.urls import parse_seed

A, B = "https://a.example/x?q=1,2", "https://b.example/café#top"
IDS = {"appid": "shop", "crawlid": "c"}
FIRST, SECOND = {**IDS, "url": A}, {"action": "info", "appid": "shop", "uuid": "é"}
ONE, TWO = (json.dumps(command, ensure_ascii=False) for command in (FIRST, SECOND))


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(content):
        (tmp_path / "f").write_bytes(content.encode() if isinstance(content, str) else content)
        return "f"

    return save


def read_seeds(file):
    bad = BadLines(file)
    entries = list(read_entries(read_lines(file), bad))
    if bad.causes:
        raise bad.error(*bad.causes[0])
    return list(dict.fromkeys(e if isinstance(e, str) else e.fields["url"] for e in entries))


def batch_of(file, bad=None, **defaults):
    batch = longline.Client(settings={"KAFKA_HOSTS": ""}).batch()
    try:
        batch.fill(read_lines(file), defaults, bad or BadLines(file))
    except BaseException:
        batch.__exit__()
        raise
    return batch


def commands_in(file, **defaults):
    with batch_of(file, **defaults) as batch:
        return [json.loads(command) for command in batch]


@pytest.mark.parametrize(
    "text",
    [
        f"{A}\n{B}",
        f"\ufeff{A}\r\n\ufeff{B}\r\n\r\n",
        f"{A}\r{B}\r{A}\r",
        f"# seeds\n\n  {A}\xa0\n\t{B}\u200b  # the second\n",
        f"URL\n{A}\n{B}\n",
        f'"url"\n"{A}"\n""\n"{B}"\n',
        f"<{A}>\n'{B}',\n",
        f'name,Start URL,note\nA,"{A}",x\n,,\n"B, too",{B},\n# no, more\n',
        f'sep=;\nurl;note\n{A};"two\nlines.example"\n{B};\n',
        f"site;url\nA;{A}\nB;{B}\n",
        f"note\turl\n\t{A}\nb\t{B}\n",
    ],
)
def test_a_seed_list_gives_the_same_urls_however_it_was_saved(save, text):
    assert read_seeds(save(text)) == [A, B]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{A}\n{B}\n".encode("utf-16"), "line 1: not UTF-8"),
        (f"{A}\n{B}\n".encode("utf-16-le"), "line 1: not UTF-8"),
        (f"{A}\n{B}\n".encode("cp1252"), "line 2: not UTF-8"),
        (f"{A}\n{A}\tTitle\n", "line 2: .*one URL a line"),
        (f"{A} {B}\n", "line 1: .*one URL a line"),
        (f"{A}\n\n{A},\n", "line 3: .*remove the last `,`"),
        (f"Competitors\n{A}\n", "line 1: 'Competitors': not a URL"),
        ("someone@a.example\n", "line 1: .*not a URL"),
        ("ftp://user:secret@a.example/\n", r"line 1: 'ftp://\*\*\*@a.example/': only http"),
        (f"url,name\n{A},a\n", "line 2: 3 cells under a heading of 2"),
        (f'url,note\n{B},"open\n{B},b\n', "line 2: a quote is misplaced"),
        (f'url,note\n"{B}\n{B}",b\n', "line 2: .*one URL a line or cell"),
        (f"Homepage,Name\n{B},b\n", "line 2: .*no column headed `url`"),
        ("url,a,a\n", "line 1: two columns"),
        ("link,site\n", "line 1: link and site could each"),
    ],
)
def test_a_seed_list_that_could_be_misread_is_refused_with_its_line(save, content, message):
    with pytest.raises(longline.LonglineError, match=f"^f, {message}"):
        read_seeds(save(content))


def test_hosts_without_a_scheme_and_quoted_oddities_are_seeds(save):
    seeds = ["a.example", "localhost", "box:8080/x", "[::1]:80", "http://box"]
    text = "\n".join([*seeds, '"http://a.example/a b,"'])
    assert read_seeds(save(text)) == [*seeds, "http://a.example/a b,"]


@settings(max_examples=50, deadline=None, database=None)
@given(st.from_regex(_PLAIN, fullmatch=True))
def test_a_url_that_skips_the_parser_is_one_that_it_accepts(url):
    assert parse_seed(url)[0].origin == "/".join(url.split("/")[:3])


@settings(max_examples=50, deadline=None, database=None)
@given(st.from_regex(_PLAIN_HOST, fullmatch=True))
def test_a_host_that_skips_the_parser_is_one_that_it_accepts(host):
    assert parse_seed(host)[0].origin == f"http://{host}"


@pytest.mark.parametrize(
    "text",
    [
        f"{ONE}\n{TWO}",
        f"\ufeff# commands\r\n{ONE}\r\n\r\n  {TWO}  \r\n",
        f"[{ONE}, {TWO}]",
        f"// exported\n[{ONE},\n// next\n{TWO}]",
        f"{ONE},\n{TWO},\n",
        f"{ONE}{TWO}",
        json.dumps([FIRST, SECOND], indent=2),
        f"{ONE}\n{json.dumps(SECOND, indent=2)}\n",
    ],
)
def test_commands_are_the_same_however_they_are_laid_out(save, text):
    assert commands_in(save(text)) == [FIRST, SECOND]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'{ONE}\n\n{ONE[:-1]}, "maxdept": 1}}', "line 3: maxdept: unknown key .*maxdepth"),
        (f"{ONE}\n{ONE.replace('https', 'ftp')}", "line 2: url: only http"),
        (f"{ONE}\n{ONE[:-1]}\n{ONE}", "line 2: not valid JSON"),
        (f"[\n{ONE},\n\n5]", "line 4: a command is a JSON object"),
        (f'{ONE[:-1]}, "attrs": {{"a": NaN}}}}', "line 1: NaN is not valid JSON"),
        (f'{ONE[:-1]}, "attrs": {{"a": "\\ud800"}}}}', "line 1: .*no JSON form"),
        (f"[{ONE},", "ends before its array"),
        ("[" * 5000, "too deep"),
        ("[]", "no command"),
        ("\n# nothing\n", "no command or URL"),
        (A, "give --appid and --crawlid"),
    ],
)
def test_a_bad_command_is_refused_with_its_line(save, text, message):
    def read():
        commands_in(save(text), bad=(bad := BadLines("f")))
        raise bad.error(*bad.causes[0])

    with pytest.raises(longline.LonglineError, match=message):
        read()


LAST = json.dumps({"url": B})
INDENTED = json.dumps([FIRST, {"urls": [A], "attrs": {"k": [{"n": 0}]}}, {"url": B}], indent=2)


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        (f"Title\n{A}\nftp://x.example\n\udce9.example\n{B}", [1, 3, 4]),
        (f'Title\nurl,n\n"{A}",1\n{B}\n{B},"open\n{B},\udce9\n,3\n{B},2', [4, 5, 6, 7]),
        (f'{ONE}\n{{"url":\nwords\n5\n{{"url": "\udce9"}}\n{{"x": 1}}\n{LAST}', [2, 3, 4, 5, 6]),
        (INDENTED.replace('"urls":', '"urls"'), [7]),
    ],
)
def test_each_bad_line_is_named_and_the_rest_go_on(save, text, numbers):
    bad = BadLines("f")
    sent = commands_in(save(text.encode(errors="surrogateescape")), bad=bad, **IDS)

    assert [url for c in sent for url in c.get("urls", [c.get("url")])] == [A, B]
    assert [number for number, _ in bad.causes] == numbers


def test_a_tables_other_cells_are_text_in_attrs_over_the_defaults(save):
    file = save(f"sku,url,note\n007,{B},\n")

    assert commands_in(file, **IDS, attrs={"sku": 1, "by": 2}) == [
        IDS | {"url": B, "more": True, "attrs": {"sku": "007", "note": "", "by": 2}},
        IDS | {"urls": [], "attrs": {"sku": 1, "by": 2}},
    ]


def test_only_neighbours_that_differ_in_nothing_but_their_url_travel_together(save):
    lines = [{"url": A, "attrs": {"n": 1}}, {"url": B, "attrs": {"n": 1}}]
    lines += [{"url": A, "attrs": {"n": True}}, {"url": A, "uuid": "u"}, {"url": B, "uuid": "u"}]
    lines += [{"action": "pause", "uuid": "p"}]

    sent = commands_in(save("\n".join(map(json.dumps, lines))), **IDS)

    assert sent[0] == IDS | {"attrs": {"n": 1}, "urls": [A, B]}
    assert sent[1:] == [*(IDS | line for line in lines[2:5]), {"appid": "shop"} | lines[5]]


def test_a_long_seed_list_is_one_crawl_in_bounded_memory(save):
    urls = [f"https://site{n}.example/{'x' * 600}" for n in range(40_000)]
    file = save("\n".join(urls))
    commands_in(save(A), **IDS)  # Imports are not what is measured.
    save("\n".join(urls))

    tracemalloc.start()
    with batch_of(file, **IDS) as batch:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        sent = [json.loads(command) for command in batch]

    assert peak < batch.size / 2
    assert [url for command in sent for url in command["urls"]] == urls
    assert [command.get("more") for command in sent] == [True] * (len(sent) - 1) + [None]
