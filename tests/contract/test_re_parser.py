"""What `patterns.py` assumes of `re._parser`: that its tree shows every repeat, however nested."""

import pytest

from longline_shared.patterns import compile_pattern

BEYOND_RE2 = "(?!z)"
PLACES = {
    "alone": "%s",
    "group": "(%s)",
    "group with flags": "(?i:%s)",
    "atomic group": "(?>%s)",
    "branch": "b|%s",
    "lookahead": "(?=%s)",
    "negative lookahead": "(?!%s)b",
    "condition": "(b)?(?(1)c|%s)",
    "optional": "(?:%s)?",
}


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
@pytest.mark.parametrize("repeat", ["a{%d}", "a{%d,}?", "a{%d,}+"])
def test_a_repeat_is_counted_wherever_it_stands(place, repeat):
    matches = compile_pattern(BEYOND_RE2 + place % (repeat % 3))

    assert matches("aaab", float(2**30))
    with pytest.raises(ValueError, match="repeats written out"):
        compile_pattern(BEYOND_RE2 + place % (repeat % 3000))


def test_nested_repeats_multiply():
    with pytest.raises(ValueError, match="repeats written out"):
        compile_pattern(BEYOND_RE2 + "(?:a{60}){60}")


@pytest.mark.parametrize("pattern", ["(", "a{2,1}", "a{99999999999999999999}", "(" * 5000], ids=len)
def test_a_bad_pattern_raises_only_what_is_caught(pattern):
    with pytest.raises(ValueError, match="not a valid regular expression"):
        compile_pattern(pattern)
