"""What Longline assumes of redis-py, against a real Redis."""

import asyncio

import pytest
from redis import exceptions

from longline.local.servers.redis import RedisServer
from longline_shared.frontier.redis import connection
from longline_shared.settings import Settings


@pytest.fixture(scope="module")
def error_from(tmp_path_factory):
    """The exception that Longline's client raises when Redis gives this error reply."""

    async def provoke(url, reply):
        client, _ = await connection.connect(Settings.parse({"REDIS_URL": url}))
        try:
            with pytest.raises(exceptions.RedisError) as raised:
                await client.eval("return redis.error_reply(ARGV[1])", 0, reply)
        finally:
            await connection.close(client)
        return raised.value

    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield lambda reply: asyncio.run(provoke(server.url, reply))


@pytest.mark.parametrize(
    "code", ["NOREPLICAS", "MISCONF", "BUSY", "LOADING", "READONLY", "CLUSTERDOWN", "TRYAGAIN"]
)
def test_an_error_that_passes_is_an_outage(error_from, code):
    assert isinstance(error_from(f"{code} not now"), connection.OUTAGES)


@pytest.mark.parametrize("code", ["ERR", "WRONGTYPE", "BUSYKEY", "NOPERM"])
def test_any_other_error_is_not(error_from, code):
    assert not isinstance(error_from(f"{code} never"), connection.OUTAGES)
