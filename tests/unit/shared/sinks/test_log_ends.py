"""Telling a log that has lost its end from answers that are only late."""

from kafka import TopicPartition

from longline_shared.sinks.log_ends import LogEnds

PLACE = TopicPartition("pages", 0)


def test_a_late_answer_to_an_earlier_write_is_no_loss():
    ends = LogEnds()
    ends.note(PLACE, 8, number=2)
    ends.note(PLACE, 7, number=1)
    assert ends.losses == 0

    ends.note(PLACE, 8, number=3)
    ends.note(PLACE, 9, number=4)
    assert ends.losses == 1


def test_an_end_is_a_loss_once_and_only_if_the_last_record_is_gone():
    ends = LogEnds()
    ends.note(PLACE, 8, number=1)
    confirmed = ends.confirmed()
    ends.compare(confirmed, {PLACE: 9})
    assert ends.losses == 0

    for _ in range(2):
        ends.compare(confirmed, {PLACE: 8})
    assert ends.losses == 1
