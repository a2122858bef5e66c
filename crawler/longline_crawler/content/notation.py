"""Signs for what a page shows by position alone, without which 10⁶ would read as 106."""

import re

_JOINS = {"mfrac": "/", "msup": "^", "msub": "_", "msubsup": "_^"}
_EXPONENT = re.compile(r"[-+\u2212(]|\d|[a-zA-Z](?![a-zA-Z])")
"""What does not start so is an ordinal's ending or a mark, as in 1st."""
TAGS = frozenset({"sup", "sub", "msqrt", *_JOINS})


def signs_around(tag: str, before: str, parts: list[str]) -> list[tuple[str, str]]:
    """What goes before and after each of an element's parts. `before` is the text that it follows.

    The parts of `sup` and `sub` count as one.
    """
    if tag == "sup":
        is_exponent = before[-1:].strip() and _EXPONENT.match(parts[0])
        return [_grouped("^", parts[0]) if is_exponent else ("", "")]
    if tag == "sub":
        return [_grouped("_", parts[0]) if before[-1:].isdigit() else ("", "")]
    if tag == "msqrt":
        return [("√(", ")")]
    signs = ["", *_JOINS[tag], *[""] * len(parts)]
    return [_grouped(sign, part) for sign, part in zip(signs, parts, strict=False)]


def _grouped(sign: str, part: str) -> tuple[str, str]:
    is_one_term = part.lstrip("-+\u2212").isalnum() or len(part) < 2 or part[0] == "("
    return (sign, "") if is_one_term else (f"{sign}(", ")")
