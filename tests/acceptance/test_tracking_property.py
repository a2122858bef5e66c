"""Applied in order, a tracked crawl's changes equal a fresh crawl, whatever the faults.

This is one seed. `python -m tests.endurance.tracking` runs many, with more kinds of fault.
"""

import random
from contextlib import closing

from tests.support.changing_web import ChangingWeb
from tests.support.kept_copy import NO_LIMIT, SETTINGS, KeptCopy
from tests.support.run_faults import RunFaults


def test_the_changes_applied_in_order_equal_a_fresh_crawl(cluster):
    cluster.start(**SETTINGS)
    chance = random.Random(1)
    for form, limit, plan in (
        ("markdown", NO_LIMIT, [["kill_worker"], ["long_outage"], ["stop"], []]),
        ("body", 3, [["outage"], ["cap"], []]),
    ):
        with closing(ChangingWeb(chance, size=40, seeds=1, has_tokens=form != "body")) as web:
            faults = RunFaults(cluster, random.Random(1))
            copy = KeptCopy(cluster, web, faults, random.Random(1), form=form, limit=limit)
            copy.run()
            for names in plan:
                copy.run(*names, edits=15)
            copy.run()
        for what in ("new", "changed", "removed", "without a link", "304s in them"):
            assert copy.tally[what], what
