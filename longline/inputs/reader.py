"""The one reader behind `feed` and `crawl --from-file`: URLs, a table, or JSON commands."""

import itertools
import re
from collections.abc import Iterator

from longline.inputs.json_commands import commands_in, is_json
from longline.inputs.lines import BadLines, InputRow, Lines, content_of, is_empty
from longline.inputs.tables import delimiter_of, heading_in, rows_in
from longline.inputs.url_lists import seed_in

_EXCEL_HINT = re.compile(r"sep=.$")


def read_entries(lines: Lines, bad: BadLines) -> Iterator[str | InputRow]:
    """Checked URLs, rows and unchecked commands. The first line that makes sense sets the form."""
    rest, last_bad = iter(lines), ""
    for number, line in rest:
        if is_empty(line) or _EXCEL_HINT.match(line):
            continue
        from_here = itertools.chain([(number, line)], rest)
        if is_json(content_of(line)):
            return commands_in(from_here, bad)
        try:
            heading = heading_in(line)
        except ValueError as error:
            raise bad.error(number, error) from None
        if heading:
            return rows_in(rest, heading, bad) if len(heading.names) > 1 else _urls(rest, bad)
        try:
            seed_in(line)
        except ValueError as error:
            bad.add(number, error)
            last_bad = last_bad if "://" in line else line
            continue
        # Its other cells would pass for the end of each URL.
        if last_bad.count(delimiter := delimiter_of(last_bad)) and delimiter in line:
            raise bad.error(number, "this is a table with no column headed `url`. Head one so.")
        return _urls(from_here, bad)
    return iter(())


def _urls(lines: Lines, bad: BadLines) -> Iterator[str]:
    for number, line in lines:
        try:
            if url := seed_in(line):
                yield url
        except ValueError as error:
            bad.add(number, error)
