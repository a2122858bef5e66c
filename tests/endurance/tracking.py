"""Keeps copies of changing webs through faults, and compares each with fresh crawls.

    python -m tests.endurance.tracking --seconds 240

A seed fixes the web, its changes and the faults, but not their timing. With
LONGLINE_TEST_REDIS_CLUSTER=1 it uses a Redis Cluster.
"""

import argparse
import itertools
import os
import random
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from tests.endurance.rig import mishaps, own_cluster
from tests.support.changing_web import ChangingWeb
from tests.support.kept_copy import NO_LIMIT, SETTINGS, KeptCopy
from tests.support.redis_cluster import RedisCluster
from tests.support.run_faults import RunFaults

WEIGHTS = {
    (): 14,
    ("outage",): 2,
    ("long_outage",): 1,
    ("kill_worker",): 2,
    ("kill_worker", "stop"): 3,
    ("kill_worker", "cap"): 1,
    ("stop",): 2,
    ("cap",): 2,
    ("kill_monitor",): 1,
    ("restart_redis",): 1,
}


def follow_seed(seed, runs, cluster, **servers):
    """Returns the tally of what was checked."""
    plan, edits, timing = (random.Random(f"{seed} {part}") for part in ("plan", "web", "faults"))
    limit, form = (NO_LIMIT, plan.choice([2, 3]))[seed % 2], ("markdown", "body")[seed // 2 % 2]
    seeds = 2 if seed % 3 == 0 else 1
    print(f"seed {seed}: {form}, maxdepth {limit}, {seeds} seed URLs:", end=" ", flush=True)
    steps = plan.choices([*WEIGHTS], [*WEIGHTS.values()], k=runs)
    with closing(ChangingWeb(edits, size=60, seeds=seeds, has_tokens=form != "body")) as web:
        faults = RunFaults(cluster, timing, **servers)
        copy = KeptCopy(cluster, web, faults, timing, form=form, limit=limit)
        for names in [*steps, ()]:
            print("+".join(names) or "healthy", end=" ", flush=True)
            copy.run(*names, edits=plan.choice([3, 15, 30]))
            if not names and plan.random() < 0.4:
                print("quiet", end=" ", flush=True)
                copy.run()
    print()
    return copy.tally


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=1, help="the first")
    parser.add_argument("--seconds", type=float, default=240, help="no seed begins after this")
    parser.add_argument("--runs", type=int, default=10, help="for each seed")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    tally, failed = Counter(), []
    with ExitStack() as stack:
        nodes = None
        if os.environ.get("LONGLINE_TEST_REDIS_CLUSTER"):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            nodes = stack.enter_context(RedisCluster(folder, node_timeout=15))
        cluster, redis, kafka = stack.enter_context(own_cluster())
        cluster.start(options.workers, REDIS_URL=(nodes or redis).url, **SETTINGS)
        servers = {"redis_servers": nodes.masters() if nodes else [redis], "kafka": kafka}
        deadline = time.monotonic() + options.seconds
        for seed in itertools.count(options.seed):
            try:
                tally += follow_seed(seed, options.runs, cluster, **servers) + Counter(seeds=1)
            except AssertionError:
                traceback.print_exc(file=sys.stdout)
                failed.append(f"seed {seed} failed")
            if time.monotonic() > deadline:
                break
        failed += mishaps(cluster)
    print(", ".join(f"{what}: {count:,}" for what, count in sorted(tally.items())))
    print("\n".join(failed) or "Every copy was right.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
