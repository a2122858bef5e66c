"""How many trials it takes to find the request that kills workers."""

from types import SimpleNamespace

import pytest

from longline_crawler.worker.quarantine import Quarantine, standing, strikes_after
from longline_shared.frontier.entries import SUSPECT_STRIKES, Entry, Kind


class Suspect(SimpleNamespace):
    __hash__ = object.__hash__
    __eq__ = object.__eq__


def search(count, killer):
    """Returns the trials, the deaths and the condemned. Each death makes a new worker."""
    entry = Entry(Kind.LINK, True, SUSPECT_STRIKES, b"", 0, 0, b"")
    left, trials, deaths = [Suspect(entry=entry, number=n) for n in range(count)], 0, 0
    while suspects := [each for each in left if standing(each.entry) == "suspect"]:
        quarantine = Quarantine()
        for suspect in suspects:
            quarantine.add(suspect)
        while quarantine.awaits_trial:
            group, trials = quarantine.begin_trial(), trials + 1
            if any(suspect.number == killer for suspect in group):
                for suspect in group:
                    strikes = strikes_after(suspect.entry.strikes, len(group))
                    suspect.entry = suspect.entry._replace(strikes=strikes)
                deaths += 1
                break
            for suspect in group:
                quarantine.note_ended(suspect)
                left.remove(suspect)
    return trials, deaths, [suspect.number for suspect in left]


def test_innocent_suspects_are_cleared_together():
    assert search(500, None) == (1, 0, [])


@pytest.mark.parametrize(
    ("count", "most_trials"), [(1, 2), (8, 10), (64, 18), (512, 26), (2048, 29)]
)
def test_eight_times_the_suspects_take_eight_more_trials(count, most_trials):
    for killer in (0, count // 2, count - 1):
        trials, deaths, condemned = search(count, killer)
        assert (trials <= most_trials, deaths <= 5, condemned) == (True, True, [killer])
