"""A command's `schedule` and `track`, and when turns fall due."""

from datetime import datetime

import pytest

from longline_shared.errors import Rejected
from longline_shared.protocol.parsing import parse_message
from longline_shared.protocol.timing import next_turn

COMMAND = {"appid": "app", "crawlid": "c", "url": "http://a.test/"}


def at(text):
    return datetime.fromisoformat(text + "Z").timestamp() * 1000


@pytest.mark.parametrize(
    ("timing", "now", "wanted"),
    [
        (60, "2027-01-01T10:00:00", "2027-01-01T10:01:00"),
        (60, "2027-01-01T10:07:30", "2027-01-01T10:08:00"),
        ("30 2 * * *", "2027-01-05T02:30:00", "2027-01-06T02:30:00"),
        ("0 9 * * mon", "2027-01-01T10:00:00", "2027-01-04T09:00:00"),
        ("0 0 29 2 *", "2027-01-01T10:00:00", "2028-02-29T00:00:00"),
        ("@monthly", "2027-01-01T10:00:00", "2027-02-01T00:00:00"),
    ],
)
def test_the_next_turn_is_the_first_after_now_however_many_were_missed(timing, now, wanted):
    assert next_turn(timing, at("2027-01-01T10:00:00"), at(now)) == at(wanted)


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"schedule": 0}, "schedule: must be from 1"),
        ({"schedule": True}, "schedule: must be a number of seconds"),
        ({"schedule": "3600"}, "schedule: must be a number of seconds"),
        ({"schedule": "* * * * * *"}, "schedule: must be a number of seconds"),
        ({"schedule": "61 * * * *"}, "schedule: is not a cron line: bad minute"),
        ({"schedule": "0 0 31 2 *"}, "schedule: is not a cron line: bad day-of-month"),
        ({"schedule": "0 0 */30 2 1#5"}, "schedule: is a cron line that never matches"),
        ({"track": True, "spiderid": "wandering"}, "track: only the link spider"),
        ({"track": True, "method": "POST"}, "track: only a GET"),
        ({"track": True, "headers": {"if-none-match": "x"}}, "headers: leave out if-none-match"),
    ],
)
def test_what_cannot_be_repeated_or_tracked_is_rejected(fields, error):
    with pytest.raises(Rejected) as caught:
        parse_message(COMMAND | fields, {})
    assert str(caught.value).startswith(error)
