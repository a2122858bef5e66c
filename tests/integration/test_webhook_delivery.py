"""Webhooks on a real Redis, with receivers that fail, hang, redirect or may not be reached."""

import asyncio
import json
from contextlib import asynccontextmanager
from functools import partial

import psutil
import pytest
import uvloop
from structlog.testing import capture_logs

from longline_redis_monitor.webhooks import courier
from longline_shared.frontier.deliveries import EndedTry, claim_deliveries
from longline_shared.service.tasks import Alarm
from tests.support import servers
from tests.support.in_process import bench, running, until
from tests.support.name_server import dns_fixture  # noqa: F401
from tests.support.site import Reply, redirect
from tests.support.tls import Certificates

HANG = Reply(delay=60)


@pytest.fixture(scope="module")
def redis_url(tmp_path_factory):
    with servers.redis_server(tmp_path_factory.mktemp("redis")) as server:
        yield server.url


@pytest.fixture
def allowing(redis_url, dns):
    def make(*sites):
        networks = ",".join(site.address for site in sites)
        return bench(redis_url, allowed_networks=networks, dns_servers=dns.address)

    return make


def crawl(webhook, **ids):
    return {"urls": [], "webhook": webhook, **ids}


@asynccontextmanager
async def delivering(own, *commands):
    await own.apply(*commands)
    await own.finish()
    async with running(courier.deliver_webhooks(own.process, Alarm())):
        yield


def count(own, outcome):
    return own.process.totals["webhooks", outcome]


async def wait_until_none_is_left(own):
    async with asyncio.timeout(30):
        while await own.store.redis.keys("*:deliveries*"):
            await asyncio.sleep(0.01)


def test_each_webhook_of_a_crawl_is_told_once_however_many_monitors_run(allowing, make_site):
    site = make_site(default="")
    paths = [f"/{n}?a=%2f%41" for n in range(12)]

    async def main():
        async with allowing(site) as own:
            await own.apply(*(crawl(site.url(path)) for path in paths[:6]))
            later = [crawl(site.url(path)) for path in [paths[0], *paths[6:], paths[6]]]
            async with (
                delivering(own, *later, {"urls": []}),
                running(courier.deliver_webhooks(own.process, Alarm())),
            ):
                await wait_until_none_is_left(own)

    uvloop.run(main())

    assert sorted(site.paths()) == sorted([paths[0], *paths[3:]])
    assert len({hit.headers["webhook-id"] for hit in site.hits}) == 10
    assert not any("webhook-signature" in hit.headers for hit in site.hits)


def test_giving_up_is_an_error_and_leaves_nothing(allowing, make_site, monkeypatch):
    monkeypatch.setattr(courier, "_FIRST_PAUSE", 0.01)
    monkeypatch.setattr(courier, "_GIVE_UP_AFTER", 0)
    site = make_site(default=Reply(status=503))

    async def main():
        async with allowing(site) as own, delivering(own, crawl(site.url())):
            await wait_until_none_is_left(own)
            return count(own, "failed"), count(own, "abandoned")

    with capture_logs() as logs:
        assert uvloop.run(main()) == (4, 1)

    (error,) = [line for line in logs if line["log_level"] == "error"]
    assert {
        "event": "webhook_abandoned",
        "why": "status 503",
        "crawlid": "c",
    }.items() < error.items()
    assert len(site.hits) == 5
    assert len({(hit.headers["webhook-id"], hit.body) for hit in site.hits}) == 1


def test_only_an_allowed_and_verified_receiver_is_reached(
    allowing, make_site, dns, tmp_path, monkeypatch
):
    def endless(hit):
        hit.stream.write(b"HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n")
        for _ in range(600):
            hit.stream.write(bytes(100_000))
        has_been_read.append(True)

    has_been_read, certificates = [], Certificates(tmp_path)
    forbidden, proxy = make_site(default=""), make_site(default="")
    good = certificates.site(make_site, default="")
    misnamed = certificates.site(make_site, default="", issued_to=forbidden.address)
    odd = make_site({"/moved": redirect(good.url("/moved"), 307), "/endless": endless})
    odd.pages["/garbage"] = lambda hit: hit.stream.write(b"no\r\n\r\n") and None
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates.path))
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, proxy.origin)
    monkeypatch.setenv("no_proxy", "")
    dns.names["both.test"] = [forbidden.address, odd.address]
    twin = make_site(default="", address=forbidden.address, port=odd.port)
    odd.pages["/both"] = ""
    webhooks = {
        "literal": forbidden.url(),
        "spelled": forbidden.url().replace(forbidden.address, f"[::ffff:{forbidden.address}]"),
        "named": dns.name("private.test", forbidden),
        "both": f"http://both.test:{odd.port}/both",
        "unknown": "http://unknown.test/",
        "good": good.url(),
        "misnamed": misnamed.url(),
        **{name: odd.url(f"/{name}") for name in ("moved", "endless", "garbage")},
    }

    async def main():
        commands = [crawl(url, crawlid=name) for name, url in webhooks.items()]
        async with allowing(good, misnamed, odd, proxy) as own, delivering(own, *commands):
            await until(lambda: len({line["crawlid"] for line in logs if "tries" in line}) == 8)
            return own.replies

    with capture_logs() as logs:
        replies = uvloop.run(main())

    refusal = "webhook: its address is not public, and not in ALLOWED_NETWORKS"
    assert {r["crawlid"]: r["error"] for r in replies} == {"literal": refusal, "spelled": refusal}
    assert {line["crawlid"]: line.get("why") for line in logs if "tries" in line} == {
        "named": "the address is not public, and not in ALLOWED_NETWORKS",
        "both": None,
        "unknown": "the host's name was not found",
        "good": None,
        "misnamed": "the certificate is not trusted, or not valid for the host",
        "moved": "status 307",
        "endless": None,
        "garbage": "the answer is not HTTP, or its headers are too large",
    }
    assert (forbidden.connections, twin.connections, proxy.connections) == (0, 0, 0)
    assert (good.paths(), misnamed.hits, has_been_read) == (["/"], [], [])


@pytest.mark.parametrize("apps", [1, 40])
def test_receivers_that_hang_leave_room_for_another_apps(allowing, make_site, monkeypatch, apps):
    for name, value in {"AT_ONCE": 8, "SHARE_OF_AN_APP": 2, "TIMEOUT": 60}.items():
        monkeypatch.setattr(courier, name, value)
    monkeypatch.setattr(courier, "CROWDED_TIMEOUT", 0.05)
    hanging, good = make_site(default=HANG), make_site(default="")
    stuck = [crawl(hanging.url(), appid=f"app{n % apps}", crawlid=str(n)) for n in range(40)]

    async def main():
        async with allowing(hanging, good) as own:
            await own.apply(*stuck)
            await own.finish()
            # Its own try must not be cut short on a busy machine, so the crowd goes first.
            async with running(courier.deliver_webhooks(own.process, due := Alarm())):
                await until(lambda: count(own, "failed") >= 36 if apps > 1 else hanging.hits[1:])
                monkeypatch.setattr(courier, "CROWDED_TIMEOUT", 60)
                await own.apply(crawl(good.url(), appid="other"))
                await own.finish()
                due.ring()
                await until(lambda: count(own, "delivered"))

    uvloop.run(main())

    assert json.loads(good.hits[0].body)["appid"] == "other"
    assert apps > 1 or len(hanging.hits) == 2


def test_a_try_that_times_out_keeps_no_descriptor(allowing, make_site, tmp_path, monkeypatch):
    certificates = Certificates(tmp_path)
    site = certificates.site(make_site, default=HANG)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates.path))
    monkeypatch.setattr(courier, "TIMEOUT", 0.3)
    monkeypatch.setattr(courier, "_FIRST_PAUSE", 60)

    def descriptors():
        ends = [each.raddr for each in psutil.Process().net_connections()]
        return ends.count((site.address, site.port))

    async def main():
        async with allowing(site) as own, delivering(own, crawl(site.url())):
            await until(lambda: count(own, "failed"))
            await until(lambda: not descriptors(), 10)

    uvloop.run(main())


def test_apps_take_turns_and_a_dead_monitors_lease_lapses(allowing, make_site):
    site = make_site()

    async def main():
        async with allowing(site) as own:
            await own.apply(*(crawl(site.url(), crawlid=str(n)) for n in range(5)))
            await own.finish()
            await own.apply(crawl(site.url(), appid="other"))
            await own.finish()
            claim = partial(claim_deliveries, own.store, "first", busy={}, share=9)
            early, _ = await claim([], count=2, seconds=0)
            assert [each.appid for each in early] == ["app", "other"]

            held, _ = await claim([], count=9, seconds=60)
            assert sorted(each.tries for each in held) == [1, 1, 1, 1, 2, 2]
            # The first holder wakes, and its failure changes nothing of the second's try.
            late = [EndedTry(each.id, each.tries, 0) for each in early]
            assert (await claim(late, count=9, seconds=60))[0] == []
            assert await own.store.redis.keys("*:deliveries:again*") == []

    uvloop.run(main())
