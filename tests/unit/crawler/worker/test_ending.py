"""What a request comes to, for the crawl's counters and its duplicate filter."""

import pytest

from longline_crawler.worker.ending import Ending


@pytest.mark.parametrize(
    ("status", "reaches_spider", "reason", "expected"),
    [
        (200, True, None, (True, "2xx", False, "fetched")),
        (404, True, None, (True, "4xx", False, "fetched")),
        (429, True, None, (True, "4xx", True, "failed")),
        (502, True, None, (True, "5xx", True, "failed")),
        (404, False, "http_status", (False, "4xx", False, "failed")),
        (503, False, "http_status", (False, "5xx", True, "failed")),
        (200, True, "callback_error", (False, None, False, "failed")),
        (None, False, "timeout", (False, None, True, "failed")),
        (None, False, "host_down", (False, None, True, "failed")),
        (None, False, "robots", (False, None, False, "failed")),
    ],
)
def test_an_ending_is_counted(status, reaches_spider, reason, expected):
    ending = Ending()
    if status:
        ending.answer(status)
    if reaches_spider:
        ending.reach_spider("http://a.test/")
    if reason:
        ending.fail(reason, "")

    assert (ending.is_page, ending.status_class, ending.is_retryable, ending.seen) == expected


def test_a_request_that_is_to_be_retried_still_waits():
    ending = Ending()
    ending.continue_as("retry")

    assert (ending.is_page, ending.seen) == (False, "waiting")
