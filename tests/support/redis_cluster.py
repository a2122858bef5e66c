"""A real Redis Cluster on loopback: three masters, each with a replica."""

from contextlib import ExitStack

import redis
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from longline.local.processes.child import free_port
from longline.local.servers.redis import RedisServer
from tests.support.waiting import wait_for

QUICK_SYNC = ["--repl-diskless-sync-delay", "0", "--repl-ping-replica-period", "1"]


def ask(server, *command):
    """Redis's reply as it comes, without redis-py's parsing."""
    with redis.Redis.from_url(server.url, decode_responses=True, protocol=2) as client:
        client.response_callbacks.clear()
        return client.execute_command(*command)


def has_live_replica(server):
    return "state=online" in ask(server, "INFO", "replication")


class RedisCluster:
    """Entering it starts it. `url` names the first node, and `seeds_url` every node."""

    def __init__(self, directory, *, masters=3, node_timeout=2):
        self._directory, self._masters = directory, masters
        self.node_timeout = node_timeout
        self._stack, self._bus_ports = ExitStack(), {}
        self.nodes = []

    def __enter__(self):
        with ExitStack() as on_failure:
            on_failure.callback(self._stack.close)
            self._form()
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    @property
    def url(self):
        return self.nodes[0].url

    @property
    def port(self):
        return self.nodes[0].port

    @property
    def seeds_url(self):
        return "redis://" + ",".join(f"127.0.0.1:{node.port}" for node in self.nodes)

    def running(self):
        return [node for node in self.nodes if node.poll() is None]

    def master_of(self, key):
        """As the first running node sees it."""
        slot = key_slot(key.encode())
        ranges = ask(self.running()[0], "CLUSTER", "SLOTS")
        (port,) = (master[1] for first, last, master, *_ in ranges if first <= slot <= last)
        return next(node for node in self.nodes if node.port == port)

    def masters(self):
        return [node for node in self.running() if ask(node, "ROLE")[0] == "master"]

    def fail_over(self, master):
        """Kill a master, and wait until its replica has taken its place."""
        wait_for(lambda: has_live_replica(master), 30, "a replica to take over")
        port = int(ask(master, "ROLE")[2][0][1])
        heir = next(node for node in self.nodes if node.port == port)
        master.kill()
        wait_for(lambda: ask(heir, "ROLE")[0] == "master", 60, "the failover")
        self._wait_until_agreed()
        return heir

    def revive(self, node):
        """Restart a master that was replaced, and wait until it is a replica in step."""
        node.start()
        self.wait_for_replicas()

    def wait_for_replicas(self):
        def in_step():
            roles = [ask(node, "ROLE")[::3] for node in self.nodes]
            return roles.count(["slave", "connected"]) == self._masters

        wait_for(in_step, 60, "a replica for each master")
        self._wait_until_agreed()

    def add_node(self):
        """A master with no slots."""
        node = self._start_node()
        self._meet()
        self._wait_until_agreed()
        return node

    def _start_node(self):
        settings = {
            "cluster-enabled": "yes",
            "cluster-port": free_port(),
            "cluster-node-timeout": int(self.node_timeout * 1000),
            "cluster-replica-validity-factor": 0,
            "cluster-allow-replica-migration": "no",
        }
        options = [word for name, value in settings.items() for word in (f"--{name}", str(value))]
        node = RedisServer(self._directory / str(len(self.nodes)), options=options + QUICK_SYNC)
        self._stack.callback(node.kill)
        self.nodes.append(node.start())
        self._bus_ports[node] = settings["cluster-port"]
        return node

    def _meet(self):
        """Introducing every pair is quicker than gossip."""
        nodes = self.running()
        for index, node in enumerate(nodes):
            for other in nodes[:index]:
                ask(node, "CLUSTER", "MEET", "127.0.0.1", other.port, self._bus_ports[other])

        def knows_all(node):
            known = ask(node, "CLUSTER", "NODES")
            return "handshake" not in known and len(known.splitlines()) == len(self.nodes)

        wait_for(lambda: all(map(knows_all, nodes)), 30, "the nodes to meet")

    def _form(self):
        masters = [self._start_node() for _ in range(self._masters)]
        replicas = [self._start_node() for _ in masters]
        for index, node in enumerate(masters):
            first, end = (n * REDIS_CLUSTER_HASH_SLOTS // len(masters) for n in (index, index + 1))
            ask(node, "CLUSTER", "ADDSLOTSRANGE", first, end - 1)
            ask(node, "CLUSTER", "SET-CONFIG-EPOCH", index + 1)
        self._meet()
        for replica, master in zip(replicas, masters, strict=True):
            ask(replica, "CLUSTER", "REPLICATE", ask(master, "CLUSTER", "MYID"))
        wait_for(lambda: all(map(has_live_replica, masters)), 30, "the replicas")
        self._wait_until_agreed()

    def _wait_until_agreed(self):
        def agreed():
            nodes = self.running()
            views = {
                str([(first, master[1]) for first, _, master, *_ in ask(node, "CLUSTER", "SLOTS")])
                for node in nodes
            }
            roles = {ask(node, "CLUSTER", "NODES").count("slave") for node in nodes}
            up = all("cluster_state:ok" in ask(node, "CLUSTER", "INFO") for node in nodes)
            return up and len(views) == len(roles) == 1

        wait_for(agreed, 60, "the cluster to agree")
