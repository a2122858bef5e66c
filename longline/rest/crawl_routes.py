"""Listing, reading and controlling crawls.

Ids go in the query or the body, never in the path: clients and proxies rewrite `/` and `..` there.
"""

import secrets
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import orjson
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict
from pydantic_core import to_json

from longline.rest.access import check_app
from longline.rest.app import store_of
from longline.rest.bodies import documented, read_model
from longline.rest.envelope import ApiError, ErrorKind, Succeeded, success
from longline.rest.reply_waiter import ReplyWaiter
from longline.rest.throughput import Throughput
from longline_shared.frontier import processes, runs
from longline_shared.frontier.first_commands import read_command
from longline_shared.frontier.series import find_series
from longline_shared.protocol.commands import AppId, Patience, ShortId, SpiderId
from longline_shared.service.process import ServiceProcess
from longline_shared.status.overview import Overview, read_overview
from longline_shared.status.views import CrawlView, DomainView

Limit = Annotated[int, Query(ge=1, le=10_000)]
Search = Annotated[str, Query(max_length=300, description="Words, each a part of one of the ids.")]


class Target(BaseModel):
    """A crawl. No `spiderid` means every spider."""

    model_config = ConfigDict(strict=True, extra="forbid")

    appid: AppId
    crawlid: ShortId
    spiderid: SpiderId | None = None


class RetryTarget(Target):
    """A crawl, and the seconds for which it is to wait for a site in trouble from now on."""

    patience: Patience | None = None


@dataclass(slots=True)
class CrawlList:
    """The answer of `/crawls`."""

    total: int
    crawls: list[CrawlView]


@dataclass(slots=True)
class CrawlDetail:
    """The answer of `/crawl`."""

    crawls: list[CrawlView]
    """One for each spider that has been given the crawl's ids."""
    domains: list[DomainView]
    commands: dict[str, dict[str, Any] | None]
    """By spider, the command that began the crawl: cut short, and with its secrets masked."""
    now: float
    uses_kafka: bool


@dataclass(slots=True)
class Dashboard:
    """The answer of `/overview`."""

    cluster: Overview
    pages_per_second: list[tuple[float, float]]
    uses_kafka: bool


def _answer(data: CrawlList | CrawlDetail | Dashboard) -> Response:
    """orjson would refuse integers beyond 64 bits, and keep the fields that a view leaves out."""
    return success(orjson.Fragment(to_json(data, inf_nan_mode="null")))


def crawl_routes(process: ServiceProcess, waiter: ReplyWaiter, throughput: Throughput) -> APIRouter:
    router, uses_kafka = APIRouter(tags=["crawls"]), bool(process.settings.kafka_hosts)

    @router.get("/crawls", response_model=Succeeded[CrawlList])
    async def list_crawls(
        request: Request, appid: AppId | None = None, search: Search = "", limit: Limit = 100
    ) -> Response:
        """Crawls under way, then those with a schedule or a memory, then the newest first."""
        appid = check_app(request, appid)
        found = await read_overview(
            store_of(process), appid, search=search, max_crawls=limit, max_domains=0
        )
        return _answer(CrawlList(found.crawl_count, found.crawls))

    @router.get("/spiders", response_model=Succeeded[list[str]])
    async def list_spiders() -> Response:
        """The spiders that some worker runs."""
        return success(sorted(await processes.running_spiders(store_of(process))))

    @router.get("/crawl", response_model=Succeeded[CrawlDetail])
    async def read_crawl(appid: AppId, crawlid: ShortId, domains: Limit = 20) -> Response:
        """A crawl's command and progress, its largest domains, and why each of them waits."""
        store = store_of(process)
        found = await read_overview(store, appid, crawlid, max_domains=domains, leases=True)
        if not found.crawls:
            raise ApiError(ErrorKind.NO_CRAWL)
        reading = await runs.read_runs(store, await runs.find_crawl(store, appid, crawlid, None))
        commands: dict[str, Any] = {crawl.spiderid: None for crawl in found.crawls}
        commands |= {run.spiderid: await read_command(store, run.id) for run in reading.runs}
        return _answer(CrawlDetail(found.crawls, found.domains, commands, found.now, uses_kafka))

    async def send(request: Request, action: str, target: Target, found: list[str]) -> Response:
        check_app(request, target.appid)
        if not found:
            raise ApiError(ErrorKind.NO_CRAWL)
        command = {**target.model_dump(), "action": action, "uuid": secrets.token_hex(16)}
        return success(await waiter.feed(request, orjson.dumps(command)))

    @router.post(
        "/crawl/retry",
        response_model=Succeeded[dict[str, Any]],
        openapi_extra=documented(RetryTarget),
    )
    async def retry_crawl(request: Request) -> Response:
        """Queue the retryable URLs again. `total_forgotten` counts those that cannot be."""
        target = await read_model(request, RetryTarget)
        ids = target.model_dump(exclude={"patience"})
        return await send(request, "retry", target, await runs.find_crawl(store_of(process), **ids))

    @router.post(
        "/crawl/{action}",
        response_model=Succeeded[dict[str, Any]],
        openapi_extra=documented(Target),
    )
    async def control_crawl(
        action: Literal["pause", "resume", "stop", "reset"], request: Request
    ) -> Response:
        """Send the action as a command. `data` is its reply, or a `poll_id` if that is late."""
        target = await read_model(request, Target)
        store, ids = store_of(process), target.model_dump()
        found = await runs.find_runs(store, **ids) or await find_series(store, **ids)
        return await send(request, action, target, found)

    @router.get("/overview", response_model=Succeeded[Dashboard])
    async def overview(
        appid: str | None = None, crawlid: str | None = None, search: Search = "", limit: Limit = 50
    ) -> Response:
        """All that the dashboard shows. The ids narrow its crawls, totals and domains, and
        `search` only its list of crawls."""
        found = await read_overview(
            store_of(process), appid, crawlid, search=search, max_crawls=limit
        )
        return _answer(Dashboard(found, list(throughput.points), uses_kafka))

    return router
