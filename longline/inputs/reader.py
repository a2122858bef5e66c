"""The one reader behind `feed` and `crawl --from-file`: URLs, a table, or JSON commands."""

import itertools
import re
from collections.abc import Iterator

from longline.inputs.json_commands import commands_in, is_json
from longline.inputs.layouts import Sample, find_heading, has_seed, headless_table
from longline.inputs.lines import BadLines, InputRow, Lines, content_of, is_empty
from longline.inputs.tables import cells_in, delimiter_of, heading_in, rows_in, urls_in_column
from longline.inputs.url_lists import ends_in_label, looks_like_seed, seed_in, shown

_EXCEL_HINT = re.compile(r'"?sep=."?$')
_BRACKETED_TITLE = re.compile(r'\[[^\[\]{}"]+\]')
_SAMPLE_LINES = 50
_HEAD_LINES = 10_000
"""With the blank lines and comments among them, which may be part of a quoted cell."""


def read_entries(lines: Lines, bad: BadLines) -> Iterator[str | InputRow]:
    """Checked URLs, rows and unchecked commands. The first lines that make sense set the form."""
    rest = iter(lines)
    head: Sample = []
    sample: Sample = []
    seen_seed = False
    for number, line in rest:
        if is_empty(line) or _EXCEL_HINT.match(line):
            if sample and len(head) < _HEAD_LINES:
                head.append((number, line))
            continue
        if not seen_seed and _starts_json(content_of(line)) and not find_heading(sample, bad):
            _refuse(sample, bad)
            return commands_in(itertools.chain([(number, line)], rest), bad)
        seen_seed = seen_seed or has_seed(line)
        head.append((number, line))
        sample.append((number, line))
        if len(sample) >= _SAMPLE_LINES:
            if seen_seed or find_heading(sample, bad):
                break
            _refuse(sample, bad)
            head, sample = [], []
    return _seeds(sample, itertools.chain(head, rest), bad)


def _starts_json(text: str) -> bool:
    return is_json(text) and not _BRACKETED_TITLE.match(text)


def _seeds(sample: Sample, lines: Lines, bad: BadLines) -> Iterator[str | InputRow]:
    if found := find_heading(sample, bad):
        place, heading = found
        for number, title in sample[:place]:
            if any(map(looks_like_seed, cells_in(title, heading.delimiter)[:1])):
                bad.add(number, f"{shown(title)} is above the heading.")
        below = itertools.dropwhile(lambda line: line[0] <= sample[place][0], lines)
        if len(heading.names) > 1:
            return rows_in(below, heading, bad)
        return _urls(below, bad, may_have_labels=False)
    start = next((i for i, (_, line) in enumerate(sample) if has_seed(line)), len(sample))
    above, rows = sample[:start], sample[start:]
    if not rows:
        _refuse(above, bad)
        return iter(())
    _refuse_unknown_heading(above, rows[0], bad)
    below = itertools.dropwhile(lambda line: line[0] < rows[0][0], lines)
    if shape := headless_table(rows, bad):
        _refuse([line for line in above if len(_filled(line[1], shape.delimiter)) > 1], bad)
        return urls_in_column(below, shape, bad)
    _refuse([line for line in above if not heading_in(line[1])], bad)
    return _urls(below, bad, may_have_labels=True)


def _filled(line: str, delimiter: str) -> list[str]:
    return list(filter(None, cells_in(line, delimiter)))


def _refuse_unknown_heading(above: Sample, row: tuple[int, str], bad: BadLines) -> None:
    """Its names are a sign that the other columns matter, and that one must be chosen."""
    for _, line in above[-1:]:
        names = _filled(line, delimiter := delimiter_of(line))
        is_row = "://" in line or any(map(str.isdigit, names))
        if len(names) > 1 and delimiter in row[1] and not is_row:
            raise bad.error(row[0], "this is a table with no column headed `url`. Head one so.")


def _refuse(lines: Sample, bad: BadLines) -> None:
    for number, line in lines:
        try:
            seed_in(line)
        except ValueError as error:
            bad.add(number, error)


def _urls(lines: Lines, bad: BadLines, *, may_have_labels: bool) -> Iterator[str]:
    for number, line in lines:
        try:
            if url := seed_in(line):
                is_doubtful = may_have_labels and ("," in url or ";" in url or "|" in url)
                if is_doubtful and line.startswith(url) and ends_in_label(url):
                    may_have_labels = False
                    bad.remark(
                        number,
                        f"all of {shown(url)} is taken for the URL, as on any line like it. If "
                        "it ends in a label, add a first line such as `url,label`.",
                    )
                yield url
        except ValueError as error:
            bad.add(number, error)
