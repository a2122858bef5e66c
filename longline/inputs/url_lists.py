"""A seed as people type it, on a line or in a cell."""

import re

from longline.inputs.lines import PADDING, check_text, content_of, is_empty
from longline_shared.service.logs import mask_credentials
from longline_shared.urls import parse_seed

# The shape of nearly every seed. Whatever has it is valid, and needs no tidying and no parser.
_PLAIN = re.compile(
    r"https?://(?:(?!xn--)[a-z0-9-]{1,63}\.){1,3}[a-z]{2,20}(?:/[!#-~]{0,2000})?(?<![,;])"
)
_PLAIN_HOST = re.compile(r"(?:(?!xn--)[a-z0-9-]{1,63}\.){1,3}[a-z]{2,20}")
_WRAPPED = re.compile(r""""((?:[^"]|"")*)"|'([^']*)'|<(.*)>|\u201c(.*)\u201d""")
_COMMENT = re.compile(r"(^|(?<!\s)\s++)#.*")
# What would pass for a host's name, and hardly is one.
_BARE_HOST = re.compile(r"(?!localhost(/|$))[^.:/]+(/.*)?|[^:/]*@.*|[\d.]{1,6}")
_ADDRESS = re.compile(
    r"(?i)https?://\S+|(([\w-]+\.)+[^\W\d_][\w-]+\.?|localhost|\d+(\.\d+){3}|\[[\da-f:]+\])"
    r"(:\d+)?([/?]\S*)?"
)
# After a URL's own comma or semicolon comes more of a path, a parameter or an escaped space.
_LABEL = re.compile(
    r"[,;|](?![_%+-])(?P<label>[^/=,;|]+|[A-Z][^=,;|]*)$"
    r"(?<!\.html|\.aspx|\.jpeg|\.webp)(?<!\.htm|\.php|\.asp|\.jsp|\.pdf|\.xml|\.jpg|\.png)"
)


def check_url(text: str) -> None:
    """Raises ValueError for what the cluster would refuse as a seed."""
    if not (_PLAIN.fullmatch(text) or _PLAIN_HOST.fullmatch(text)):
        parse_seed(text)


def seed_in(line: str, *, is_cell: bool = False) -> str:
    """The checked URL of a line, or nothing for an empty one. Raises ValueError."""
    if _PLAIN.fullmatch(text := line.rstrip("\n")) or _PLAIN_HOST.fullmatch(text):
        return text
    if is_empty(text):
        return ""
    check_text(text)
    try:
        content = content_of(text)
        return _tidied('"' + content.replace('"', '""') + '"' if is_cell else content)
    except ValueError as error:
        raise ValueError(f"{shown(text)}: {error}") from None


def is_seed(line: str) -> bool:
    try:
        return bool(seed_in(line))
    except ValueError:
        return False


def looks_like_seed(cell: str) -> bool:
    """Stricter than `is_seed`, to tell a column of seeds from one of prices, times or names."""
    return _ADDRESS.fullmatch(cell) is not None


def ends_in_label(url: str, *, surely: bool = False) -> bool:
    """Whether its end could be another cell. `surely` leaves out a query's list, as in `?a=1,2`."""
    if not (match := _LABEL.search(url)):
        return False
    return not surely or "?" not in url or match["label"][0].isupper()


def _tidied(text: str) -> str:
    """Quotes say that all between them is the URL, spaces and a last comma too."""
    if wrapped := _WRAPPED.fullmatch(_COMMENT.sub("", text).rstrip(",;")):
        text = wrapped[wrapped.lastindex or 0].replace('""', '"').strip(PADDING)
        if "\t" in text or "\n" in text:  # The URL parser would drop it and join the two parts.
            raise ValueError("give one URL a line or cell")
    elif re.search(r'\s|[,;]"', text := _COMMENT.sub("", text).rstrip(PADDING)):
        raise ValueError(
            "give one URL a line, with %20 for a space, or head a table's column with `url`"
        )
    elif text.endswith((",", ";")):
        raise ValueError(f"remove the last `{text[-1]}`, or quote the URL if that is part of it")
    if _BARE_HOST.fullmatch(text):
        raise ValueError("not a URL. Start a remark with #, or such a host's name with http://")
    check_url(text)
    return text


def shown(text: str) -> str:
    return repr(mask_credentials(text.strip())[:80])
