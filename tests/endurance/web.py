"""Serves a `Graph` from a process of its own."""

import asyncio
import resource
import socket
import sys
from contextlib import contextmanager
from pathlib import Path

import uvloop
from aiohttp import web

from longline.local.processes.child import Child, free_port
from tests.endurance.graph import Graph
from tests.support.site import html
from tests.support.waiting import wait_for


@contextmanager
def serve_graph(seed, hosts=100):
    graph = Graph(seed, free_port(), hosts)

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex((graph.addresses[-1], graph.port)) == 0

    command = [sys.executable, "-m", __name__, *map(str, (seed, graph.port, hosts))]
    with Child(command, cwd=Path(__file__).parents[2]):
        wait_for(is_listening, what="the generated web")
        yield graph


async def _serve(graph):
    failed_once = set()

    async def answer(request):
        if request.path == "/robots.txt":
            return web.Response(text="User-agent: *\nDisallow: /private/\n")
        kind, *numbers = request.path.split("/")[1:]
        place = tuple(map(int, numbers))
        if kind in ("moved", "found"):
            headers = {"Location": graph.url(*place, "target")}
            return web.Response(status=301 if kind == "moved" else 302, headers=headers)
        if kind == "dropped":
            request.transport.abort()
        if kind == "missing":
            return web.Response(status=404)
        if kind == "broken" or (kind == "flaky" and place not in failed_once):
            failed_once.add(place)
            return web.Response(status=500)
        return web.Response(text=html(*graph.links(*place)), content_type="text/html")

    server = web.Server(answer, access_log=None)
    for address in graph.addresses:
        await asyncio.get_running_loop().create_server(server, address, graph.port, backlog=512)
    await asyncio.Future()


if __name__ == "__main__":
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 20_000), most_files))
    uvloop.run(_serve(Graph(*map(int, sys.argv[1:]))))
