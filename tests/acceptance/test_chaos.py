"""A short chaos run. `python -m tests.endurance.chaos` makes a long one."""

import pytest

from tests.endurance.chaos import SCALED, run_on_own_servers
from tests.endurance.outages import KINDS


@pytest.mark.timeout(400)
def test_no_url_is_lost_or_miscounted_under_random_faults_and_outages():
    settings = SCALED | {"LEASE_TIMEOUT": 2, "HOST_DOWN_AFTER": 8}
    report = run_on_own_servers(
        pages=3_200, hosts=21, faults=8, outages=len(KINDS), storm=30, seed=491, settings=settings
    )

    print(report)
    assert report.problems == []
    assert {"kill crawler", "freeze crawler", "kill Redis", "kill Kafka"} <= set(report.faults)
    assert {o.kind.stage for o in report.outages} == {kind.stage for kind in KINDS.values()}
    assert report.busiest > settings["QUEUE_HITS"] * 0.8, "the rate never held a site back"
