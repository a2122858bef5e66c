"""Scrapy's downloader without its slots: the frontier has already decided when to fetch."""

import asyncio
import contextlib
import math
import socket
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from scrapy import Request, signals
from scrapy.core.downloader.handlers import DownloadHandlers
from scrapy.crawler import Crawler
from scrapy.exceptions import CannotResolveHostError
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK
from scrapy.utils.defer import deferred_from_coro
from scrapy.utils.httpobj import urlparse_cached
from twisted.internet.defer import Deferred

from longline_crawler import internals
from longline_crawler.byte_budget import Share, budget_of, current_share
from longline_crawler.download.judge import Case, Judge
from longline_crawler.download.own_fetches import STATUSES
from longline_crawler.download.permits import Permits
from longline_crawler.download.setbacks import MAX_DOUBTS, precedes_request
from longline_crawler.download.slots import Slots
from longline_crawler.failures import Declined, Postponed, explain
from longline_crawler.http.addresses import check_address, literal_address
from longline_crawler.http.errors import Overdue, SendAgain
from longline_crawler.http.handler import HttpHandler, resending
from longline_crawler.http.sending import Sending
from longline_crawler.requests.detours import is_outdated
from longline_crawler.worker.context import WorkerContext
from longline_crawler.worker.lease_state import LeaseState, current_lease
from longline_shared.frontier.leases import Judgement, Permit, Setback
from longline_shared.frontier.trusted_hosts import is_trusted
from longline_shared.urls import Url, host_of, resolve

_NO_LEASE = contextlib.nullcontext()
_MOST_LAPSES = 3
"""After so many permits have lapsed, a request goes however late it is."""


def _waiting(state: LeaseState | None) -> contextlib.AbstractContextManager[None]:
    return state.progress if state else _NO_LEASE


def _url_of(request: Request, state: LeaseState | None) -> Url:
    if state and request.url == state.url and not state.packed:
        return Url(state.lease.origin, state.url[len(state.lease.origin) :])
    try:
        return resolve(request.url)
    except ValueError as error:
        raise Declined("bad_url", str(error)) from None


class Downloader:
    """Runs the downloader middlewares around a permit and a download handler."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._settings = crawler, crawler.settings["LONGLINE"]
        self.handlers = DownloadHandlers(crawler)
        self.middleware = internals.DownloaderMiddlewares.from_crawler(crawler)
        self.active: set[Request] = set()
        self.slots: dict[str, Any] = {}
        self.total_concurrency = crawler.settings.getint("CONCURRENT_REQUESTS")
        self.on_network: dict[Request, float] = {}
        """Since when each direct fetch by Longline's handler, or each judgement, has been under
        way, oldest first."""
        self._budget = budget_of(crawler)
        self._connected = asyncio.Event()
        self._trusted: set[str] = set()

    def connect(self, context: WorkerContext, lease_in_hand: Callable[[], LeaseState]) -> Permits:
        self._context, self._lease_in_hand = context, lease_in_hand
        self._permits = Permits(context, self._crawler.settings, self.download)
        self._slots = Slots(context, self._crawler.settings, self._permits)
        self.judge = Judge(context, self._crawler.settings, self.download, self._permits.robots)
        self._connected.set()
        return self._permits

    def needs_backout(self) -> bool:
        """A worker leases only what it can start."""
        return False

    def get_slot_key(self, request: Request) -> str:
        return request.meta.get("download_slot") or urlparse_cached(request).hostname or ""

    def close(self) -> None:
        """The handlers close when the engine stops."""

    def fetch(self, request: Request) -> Deferred[Response | Request]:
        """The engine's way in, for fetches that skip the scheduler."""
        return deferred_from_coro(self._download_unscheduled(request))

    async def _download_unscheduled(self, request: Request) -> Response | Request:
        await self._connected.wait()
        await asyncio.sleep(internals.pop_delay(request))
        url = request.meta.get("redirect_urls", [request.url])[0]
        try:
            result = await self.download(request)
        except Exception as error:
            self._lease_in_hand().report_fetch(url, *explain(error))
            raise
        # A media pipeline takes a redirect that it may not follow for a failure.
        lowest = 300 if request.callback is NO_CALLBACK else 400
        if isinstance(result, Response) and result.status >= lowest:
            self._lease_in_hand().report_fetch(url, "http_status", f"it answered {result.status}")
        return result

    async def download(self, request: Request) -> Response | Request:
        state = current_lease.get()
        is_leased = state and request is state.request
        share = state.share if state and is_leased else Share(self._budget, is_unqueued=True)
        before = current_share.set(share)
        self.active.add(request)
        try:
            return await self.middleware.download_async(self._transfer, request)
        finally:
            self.active.discard(request)
            current_share.reset(before)
            if not is_leased:
                share.release()

    def _transfer(self, request: Request) -> Awaitable[Response]:
        if slot := request.meta.get("download_slot"):
            return self._transfer_in_slot(request, str(slot))
        return self._transfer_now(request, None)

    async def _transfer_in_slot(self, request: Request, slot: str) -> Response:
        async with contextlib.AsyncExitStack() as until_done:
            with _waiting(state := current_lease.get()):
                await self._slots.take_place(slot, state, until_done)
            return await self._transfer_now(request, slot)

    async def _transfer_now(self, request: Request, slot: str | None) -> Response:
        """Scrapy sees a setback only once it has been found to be the URL's own, or final."""
        state = current_lease.get()
        url = _url_of(request, state)
        if (statuses := request.meta.get(STATUSES)) is not None:
            return await resending(
                partial(self._fetch, request, url), Sending(current_share.get(), statuses)
            )
        is_leased = bool(state and state.is_leased(request, url.origin))
        first_tried, doubts = time.monotonic(), state.entry.doubts if state and is_leased else 0
        sending, lapses = Sending(current_share.get()), 0
        while True:
            with _waiting(state):
                if slot:
                    enter = partial(self._permits.enter, request, url, state, first_tried)
                    permit = await self._slots.enter(slot, state if is_leased else None, enter)
                else:
                    permit = await self._permits.enter(request, url, state, first_tried)
            if is_leased and is_outdated(request, permit):
                self._permits.refund(permit)
                raise Postponed(has_recovered=True)
            if self.judge.prefers_witness(request, permit):
                await self.judge.fetch_witness(url.origin, permit, request)
                judgement = Judgement("site")
            else:
                sending.statuses.clear()
                sending.use_by = permit.use_by if lapses < _MOST_LAPSES else math.inf
                try:
                    result, setback = await self._send(request, url, permit, sending)
                except Overdue:
                    lapses += 1
                    continue
                except SendAgain as error:
                    with _waiting(state):
                        await sending.prepare_resend(error)
                    continue
                shows_recovery = not setback and bool(permit.is_probe or doubts)
                if is_leased and is_outdated(request, permit, shows_recovery=shows_recovery):
                    raise Postponed(has_recovered=True)
                if isinstance(result, Exception):
                    sending.share.release()
                    sending.has_room = False
                if setback:
                    since = None if is_leased else first_tried
                    judgement = await self._judged(
                        Case(request, url.origin, permit, setback, state, since)
                    )
                    if precedes_request(result):
                        judgement = self.judge.acquit(request, state, judgement)
                    elif judgement.verdict == "own":
                        judgement = self.judge.compare(request, setback)
                    doubts += judgement.doubts
                    if judgement.doubts and state and self.judge.fails_in_two_ways(state, setback):
                        doubts = min(doubts, MAX_DOUBTS)
                    if judgement.verdict == "final" or doubts > MAX_DOUBTS:
                        request.meta["dont_retry"] = True
                if (
                    not setback
                    or judgement.verdict == "own"
                    or not self.judge.may_send_again(request)
                ):
                    if isinstance(result, Exception):
                        raise result
                    return result
            if is_leased:
                raise Postponed(doubts if judgement.doubts else None)

    async def _send(
        self, request: Request, url: Url, permit: Permit, sending: Sending
    ) -> tuple[Response | Exception, Setback | None]:
        send = internals.send_signal
        send(self._crawler, signals.request_reached_downloader, request=request)
        try:
            response = await self._fetch(request, url, sending)
        except BaseException as error:
            has_begun = bool(sending.statuses)
            setback = self._permits.leave(permit, request, url, error, has_begun=has_begun)
            if not (setback and isinstance(error, Exception)):
                raise
            return error, setback
        else:
            setback = self._permits.leave(permit, request, url, response, has_begun=True)
            send(self._crawler, signals.response_downloaded, response=response, request=request)
            return response, setback
        finally:
            send(self._crawler, signals.request_left_downloader, request=request)

    async def _judged(self, case: Case) -> Judgement:
        """Like a slow download, a long wait for evidence leaves room for other requests."""
        self.on_network[case.request] = time.monotonic()
        try:
            with _waiting(case.state):
                return await self.judge.judge(case)
        finally:
            self.on_network.pop(case.request, None)

    async def _fetch(self, request: Request, url: Url, sending: Sending) -> Response:
        try:
            return await self._fetch_checked(request, url, sending)
        except Declined as error:
            if error.reason != "forbidden_address" or not self._settings.trust_seed_hosts:
                raise
            process, host, state = self._context.process, host_of(url.origin), current_lease.get()
            is_seed = bool(
                state and not state.options.seed_url and state.lease.origin == url.origin
            )
            if not await process.persist(lambda: is_trusted(process.store, host, is_seed=is_seed)):
                raise
        self._trusted.add(url.origin)
        return await self._fetch_checked(request, url, sending)

    async def _fetch_checked(self, request: Request, url: Url, sending: Sending) -> Response:
        sending.is_trusted = url.origin in self._trusted
        handler = internals.handler_for(self.handlers, request, url.origin.partition(":")[0])
        has_proxy = bool(request.meta.get("proxy"))
        if type(handler) is not HttpHandler:
            if not sending.is_trusted:
                await self._check_in_advance(host_of(url.origin), look_up=not has_proxy)
            response = await self.handlers.download_request_async(request)
            sending.statuses.append(response.status)
            return response
        if not has_proxy:
            self.on_network[request] = time.monotonic()
        try:
            with _waiting(current_lease.get()):
                return await handler.fetch(request, url, sending)
        finally:
            self.on_network.pop(request, None)

    async def _check_in_advance(self, host: str, *, look_up: bool) -> None:
        """Somebody else will connect, so the address can be judged only before the request."""
        addresses = [literal] if (literal := literal_address(host)) else []
        if look_up and not addresses:
            try:
                found = await asyncio.get_running_loop().getaddrinfo(host, None)
            except socket.gaierror as error:
                raise CannotResolveHostError(f"{host}: {error}") from None
            addresses = [str(entry[4][0]) for entry in found]
        for address in addresses:
            check_address(address, self._settings.allowed_networks)
