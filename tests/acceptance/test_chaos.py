"""A short chaos run. `python -m tests.endurance.chaos` makes a long one."""

import pytest

from tests.endurance.chaos import run_on_own_servers


@pytest.mark.timeout(400)
def test_no_url_is_lost_or_miscounted_under_random_faults():
    report = run_on_own_servers(pages=4_000, faults=8, seed=491, lease_timeout=2)

    print(report)
    assert report.problems == []
    assert {"kill crawler", "freeze crawler", "kill Redis", "kill Kafka"} <= set(report.faults)
