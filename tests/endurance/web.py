"""Serves a `Graph` from a process of its own, with a `Storm` of outages if one is given."""

import asyncio
import json
import math
import pickle
import resource
import socket
import ssl
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import uvloop

from benchmarks.certificates import Authority
from longline.local.processes.child import Child, free_port
from tests.endurance.graph import DEATHS, Graph
from tests.endurance.names import Names
from tests.endurance.outages import KINDS, Outage, Storm
from tests.endurance.sites import Clock, Site
from tests.support.waiting import wait_for

_OFFICE = "127.250.255.1"
"""Where the name server is, and where the web says what it has seen."""
_CALM = Storm(0, 0, 1)


class Web(NamedTuple):
    graph: Graph
    settings: dict[str, str]
    """What a worker needs to find its names and trust its certificates."""

    def history(self):
        """The time now, the outages that have been met, and the times of each host's fetches."""
        address = _OFFICE, self.graph.port
        with socket.create_connection(address, 30) as office, office.makefile("rb") as stream:
            return pickle.load(stream)


@contextmanager
def serve_web(seed, hosts, storm=None):
    graph = Graph(seed, free_port(), hosts, is_varied=storm is not None)

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex((_OFFICE, graph.port)) == 0

    with tempfile.TemporaryDirectory(prefix="longline-web-") as folder:
        authority = str(Path(folder, "authority.pem"))
        arguments = json.dumps([vars(graph), storm or _CALM, authority])
        with Child([sys.executable, "-m", __name__, arguments], cwd=Path(__file__).parents[2]):
            wait_for(is_listening, 60, "the generated web")
            yield Web(graph, {"DNS_SERVERS": f"{_OFFICE}:{graph.port}", "SSL_CERT_FILE": authority})


@contextmanager
def serve_graph(seed, hosts=100):
    """A web of plain addresses, without outages or dead hosts."""
    with serve_web(seed, hosts) as web:
        yield web.graph


def _tls_contexts(graph, hosts, path):
    """One that is good for all the hosts, and one whose certificate is for another address."""
    authority, contexts, file = Authority(path), [], path.with_name("site.pem")
    for addresses in (map(graph.address, hosts), [_OFFICE]):
        authority.issue(addresses, file)
        contexts.append(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
        contexts[-1].load_cert_chain(file)
    return contexts


async def _serve(graph, storm, authority):
    clock, planned = Clock(), storm.plan(graph)
    deaths = [
        Outage(KINDS[name], host, share=math.inf)
        for host, name in enumerate(DEATHS * graph.is_varied, graph.hosts)
    ]
    hosts = range(graph.hosts + len(deaths))
    secure = [host for host in hosts if graph.is_secure(host)]
    tls = _tls_contexts(graph, secure, authority) if secure else None
    sites = {}
    for host in hosts:
        own = [outage for outage in planned + deaths if outage.host == host]
        sites[host] = Site(graph, host, clock, storm, own, tls if host in secure else None)

    def tell(_, writer):
        begun = [outage for outage in planned if outage.hits]
        fetches = {host: sorted(site.fetches) for host, site in sites.items()}
        writer.write(pickle.dumps((clock() if begun else 0, begun, fetches)))
        writer.close()

    names = Names({graph.name(h): (graph.address(h), sites[h]) for h in hosts if graph.name(h)})
    office = _OFFICE, graph.port
    await asyncio.get_running_loop().create_datagram_endpoint(lambda: names, office)
    await (await asyncio.start_server(tell, *office)).serve_forever()


if __name__ == "__main__":
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 20_000), most_files))
    fields, weather, file = json.loads(sys.argv[1])
    uvloop.run(_serve(Graph(**fields), Storm(*weather), Path(file)))
