"""What a seed file's first lines show: where its titles end, and which column has the URLs."""

import re
from collections import Counter
from contextlib import suppress

from longline.inputs.lines import BadLines, content_of
from longline.inputs.tables import DELIMITERS, Heading, cells_in, delimiter_of, heading_in
from longline.inputs.url_lists import ends_in_label, is_seed, looks_like_seed, shown

Sample = list[tuple[int, str]]
"""The first lines that hold anything, with their numbers."""


def has_seed(line: str) -> bool:
    return is_seed(line) or any(map(looks_like_seed, cells_in(line, delimiter_of(line))))


def find_heading(sample: Sample, bad: BadLines) -> tuple[int, Heading] | None:
    """The heading and its place in the sample. A title can read like one, as `Seeds;;` does."""
    found: list[tuple[int, Heading]] = []
    first_row = ""
    for place, (number, line) in enumerate(sample):
        if found and has_seed(line) and not _heads(line, sample[place + 1 :]):
            first_row = line
            break
        try:
            heading = heading_in(line)
        except ValueError as error:
            if has_seed(line):
                continue
            raise bad.error(number, error) from None
        if heading and _can_head(heading, sample[:place], line, sample[place + 1 :]):
            found.append((place, heading))
    return max(found, key=lambda f: (_fits(f[1], first_row), _named(f[1]), f[0]), default=None)


def _named(heading: Heading) -> int:
    return sum(map(bool, heading.names))


def _fits(heading: Heading, line: str) -> bool:
    cells = cells_in(line, heading.delimiter)
    return heading.column < len(cells) and looks_like_seed(cells[heading.column])


def _heads(line: str, below: Sample) -> bool:
    """Whether a line with a cell like a host's name, such as `meta.title`, is a heading."""
    with suppress(ValueError):
        if heading := heading_in(line):
            return any(_fits(heading, row) for _, row in below)
    return False


def _can_head(heading: Heading, above: Sample, line: str, below: Sample) -> bool:
    if seeded := [text for _, text in above if has_seed(text)]:
        # Titles may name a site. Rows above a heading mean that it is none, or a second one.
        is_late = _named(heading) == 1 or any(_fits(heading, text) for text in seeded)
        return not is_late and _heads(line, below)
    if has_seed(line):
        return not below or _heads(line, below)
    if _named(heading) > 1 or not below:
        return True
    # One name above several columns is a title, unless it is `url` or stands over a later one.
    if heading.names[heading.column].lower() == "url" or heading.column > 0:
        return True
    row = below[0][1]
    if len(heading.names) > 1:
        return not any(cells_in(row, heading.delimiter)[1:])
    return delimiter_of(row) not in row


def headless_table(rows: Sample, bad: BadLines) -> Heading | None:
    """The shape of a table that has no heading, or None for a list of URLs.

    Raises LonglineError if the lines could be either, or have two columns of URLs.
    """
    seeded = sum(has_seed(line) for _, line in rows)
    for delimiter in DELIMITERS:
        split = [(line, cells) for _, line in rows if len(cells := cells_in(line, delimiter)) > 1]
        votes = Counter(i for _, cells in split for i, c in enumerate(cells) if looks_like_seed(c))
        columns = sorted(column for column, count in votes.items() if 2 * count > seeded)
        full = [i for i in columns if any("://" in "".join(c[i : i + 1]) for _, c in split)]
        columns = full or columns
        if not columns or (columns == [0] and not _has_labels(rows[0], split, delimiter, bad)):
            continue
        if len(columns) > 1:
            raise bad.error(
                rows[0][0],
                f"columns {columns[0] + 1} and {columns[1] + 1} could each hold the seeds. Add a "
                "first row that heads one of them `url`.",
            )
        widths = Counter(len(cells) for _, cells in split)
        return Heading(delimiter, [""] * max(sorted(widths), key=widths.__getitem__), columns[0])
    return None


def _has_labels(
    first: tuple[int, str], split: list[tuple[str, list[str]]], delimiter: str, bad: BadLines
) -> bool:
    """Whether the delimiter ends the URL that starts each line. It could be a part of it."""
    if delimiter == "\t":
        return True
    if not any(any(cells[1:]) for _, cells in split):
        return len(split) > 1
    rows = [content_of(line) for line, cells in split if cells[-1] or not _is_stray(line, cells)]
    # A space before a second URL shows two URLs on a line, and no label.
    rows = [line for line in rows if not re.search(r"\s\w+://", line)]
    certain = sum(not is_seed(line) for line in rows)
    likely = [line for line in rows if is_seed(line) and ends_in_label(line, surely=True)]
    if 2 * (certain + len(likely)) <= len(split):
        return False
    if not certain:
        raise bad.error(
            first[0],
            f"in {shown(likely[0])}, `{delimiter}` could start a label or be part of the URL. Add "
            f"a first line: `url{delimiter}label` for labels, or `url` for whole URLs.",
        )
    return True


def _is_stray(line: str, cells: list[str]) -> bool:
    """Whether the line is a URL with delimiters of its own, and one too many at its end."""
    whole = content_of(line)[:-1]
    return len(cells) > 2 and is_seed(whole) and not ends_in_label(whole, surely=True)
