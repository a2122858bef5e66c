"""A validator comes back to its site exactly as it was sent."""

import pytest
from scrapy.http import Headers

from longline_crawler.tracking.validators import condition_of, validator_in

DATE = "Sun, 09 Sep 2001 01:46:40 GMT"


@pytest.mark.parametrize("tag", ['"0a1b"', '"0A1B"', '"0a1"', 'W/"0a1b"', "bare", '"a-gzip"', '""'])
def test_a_tag_is_sent_back_unchanged(tag):
    assert condition_of(validator_in(Headers({"ETag": tag}))) == (b"If-None-Match", tag.encode())


@pytest.mark.parametrize("tag", ['"a-gzip"', '"é"', '"a\x01"', "x" * 201])
def test_a_date_takes_the_place_of_a_tag_that_would_not_work(tag):
    validator = validator_in(Headers({"ETag": tag, "Last-Modified": DATE}))
    assert condition_of(validator) == (b"If-Modified-Since", DATE.encode())


@pytest.mark.parametrize(
    "modified", ["", "yesterday", DATE, "Sun, 09 Sep 2040 01:46:40 GMT", "1 Jan 99999999999 1:1"]
)
def test_a_date_that_is_unreadable_or_not_past_is_no_validator(modified):
    assert validator_in(Headers({"Last-Modified": modified, "Date": DATE})) == b""


def test_a_tag_from_the_second_of_the_last_change_is_no_validator():
    headers = {"ETag": '"3b9aca00-2a"', "Last-Modified": DATE}
    assert validator_in(Headers(headers | {"Date": DATE})) == b""
    assert validator_in(Headers(headers | {"Date": DATE.replace(":40", ":41")}))
