"""Telling beforehand that a pass over a page could take the square of its length.

frostwork may go through all the open elements for each tag, at about a nanosecond apiece.
"""

import re

_SHORT_PAGE, _FEW_TAGS, _MOST_STEPS = 128_000, 20_000, 200_000_000
_TOKEN = re.compile(
    rb"""<(?:(/?)([a-z][^\s/<>]*+)"""
    rb"""(?:[^<>=/]++|/(?!>)|=\s*+(?:"[^<"]*+"|'[^<']*+'|(?!["'])[^\s<>]*+))*+(/?)>"""
    rb"|(!--)[^<>]*(?<=--)>)?",
    re.IGNORECASE,
)
_VOID = frozenset(b"area base br col hr img input link meta".split())


def has_many_tags(body: bytes) -> bool:
    """With fewer, even the worst page takes well under a second."""
    return len(body) > _SHORT_PAGE and body.count(b"<") > _FEW_TAGS


def may_be_too_deep(html: bytes) -> bool:
    """It errs towards yes. An end tag closes only the innermost element, and any `<` that starts no
    plain tag opens one for good, so that no comment, script or attribute can hide the depth."""
    opened: list[bytes | None] = [None]
    steps = 0
    for token in _TOKEN.finditer(html):
        is_end, name, is_closed, is_comment = token.groups()
        if is_end:
            if opened[-1] == name:
                opened.pop()
        elif not (is_closed or is_comment or name in _VOID):
            opened.append(name)
        if (steps := steps + len(opened)) > _MOST_STEPS:
            return True
    return False
