"""Which results of a fetch may pass, and what each one asks of the frontier."""

import pytest
from scrapy.exceptions import DownloadConnectionRefusedError, DownloadTimeoutError, IgnoreRequest
from scrapy.http import Response

from longline_crawler.download.setbacks import evidence_needed, is_retryable, setback_in
from longline_crawler.failures import BadCertificate, NoSuchHost


def setback(result, has_begun=False):
    return setback_in(result, has_begun=has_begun, is_retry=False, longest_wait=60)


def answer(status, **headers):
    return Response("http://site.test/", status=status, headers=headers)


def test_of_all_statuses_only_those_that_may_pass_are_setbacks():
    found = [status for status in range(100, 1_000) if setback(answer(status))]

    assert found == [408, 429, *range(500, 600)]
    assert found == [status for status in range(100, 1_000) if is_retryable(status, None)]


@pytest.mark.parametrize(
    ("status", "header", "wait"), [(429, "3", 3_000), (503, "999", 60_000), (502, "3", None)]
)
def test_retry_after_counts_for_429_and_503_up_to_the_cap(status, header, wait):
    assert setback(answer(status, **{"Retry-After": header})).retry_after == wait


@pytest.mark.parametrize(
    ("error", "is_hopeless"),
    [
        (NoSuchHost("x"), True),
        (DownloadConnectionRefusedError("x"), True),
        (BadCertificate("x"), True),
        (DownloadTimeoutError("x"), False),
    ],
)
def test_only_a_missing_name_a_closed_port_or_a_bad_certificate_is_hopeless(error, is_hopeless):
    assert setback(error).hopeless is is_hopeless


def test_a_response_that_has_begun_holds_nothing_back():
    timeout = DownloadTimeoutError("x")

    assert (setback(timeout).backs_off, setback(timeout, has_begun=True).backs_off) == (True, False)


@pytest.mark.parametrize("error", [IgnoreRequest(), ValueError("x")])
def test_the_crawlers_own_errors_are_no_setback(error):
    assert setback(error) is None


@pytest.mark.parametrize("tries", range(1, 12))
def test_however_few_its_tries_a_url_is_called_broken_only_after_five_good_pages(tries):
    assert sum(evidence_needed(tries, retries) for retries in range(tries)) >= 5
