"""The chaos run on a Redis Cluster whose masters are killed, frozen and handed over.

python -m tests.endurance.cluster_chaos --pages 40000 --faults 24 --seed 1
"""

import tempfile
from pathlib import Path

from tests.endurance.chaos import parse_options, run_chaos
from tests.endurance.faults import Fault, freeze
from tests.endurance.rig import own_cluster
from tests.support.redis_cluster import RedisCluster, ask
from tests.support.waiting import wait_for


def failovers(servers):
    """One at a time, and each ends with a replica in step again."""

    def kill(draw):
        master = draw.choice(servers.masters())
        servers.fail_over(master)
        servers.revive(master)

    def frozen(draw):
        freeze(draw.choice(servers.masters()).pid, servers.node_timeout * draw.uniform(2, 3))
        servers.wait_for_replicas()

    def hand_over(draw):
        replica = draw.choice([n for n in servers.nodes if n not in servers.masters()])
        ask(replica, "CLUSTER", "FAILOVER")
        wait_for(lambda: replica in servers.masters(), 30, "the handover")
        servers.wait_for_replicas()

    acts = [("kill", kill), ("kill", kill), ("freeze", frozen), ("hand over", hand_over)]
    return [Fault(f"{name} a Redis master", servers, act) for name, act in acts]


def run_on_a_cluster(**options):
    with (
        tempfile.TemporaryDirectory(prefix="longline-redis-") as folder,
        RedisCluster(Path(folder)) as servers,
        own_cluster() as (cluster, _, _),
    ):
        cluster.settings["REDIS_URL"] = servers.seeds_url
        # Three times over, they are as likely as all the services' faults together.
        return run_chaos(cluster, failovers(servers) * 3, **options)


if __name__ == "__main__":
    options = parse_options(__doc__, pages=40_000, faults=24, outages=63)
    print(report := run_on_a_cluster(**options))
    raise SystemExit(bool(report.problems))
