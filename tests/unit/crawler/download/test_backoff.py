"""How long to wait after a site has pushed back."""

from datetime import UTC, datetime

import pytest

from longline_crawler.download.backoff import retry_after, retry_delay

NOW = datetime(2030, 1, 6, 8, 0, 0, tzinfo=UTC)


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        (b"3", 3),
        (b" 1.5 ", 1.5),
        (b"9" * 400, 600),
        (b"Sun, 06 Jan 2030 08:00:30 GMT", 30),
        (b"Sunday, 06-Jan-30 08:00:30 GMT", 30),
        (b"Sun Jan  6 08:00:30 2030", 30),
        (b"Sun, 06 Jan 2030 09:00:30 +0100", 30),
        (b"Mon, 07 Jan 2030 08:00:00 GMT", 600),
        (b"Sun, 06 Jan 2030 07:00:00 GMT", None),
        *[(bad, None) for bad in (None, b"", b"0", b"-5", b"nan", b"soon", b"\xb2")],
    ],
)
def test_retry_after_is_seconds_or_a_date_up_to_the_cap(header, seconds):
    assert retry_after(header, NOW, cap=600) == seconds


def test_retries_wait_twice_as_long_each_time_up_to_a_minute():
    assert [retry_delay(n, 0) for n in (1, 2, 3, 4, 7, 10**6)] == [1, 2, 4, 8, 60, 60]
    assert retry_delay(3, 1) == 5
