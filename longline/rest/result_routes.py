"""A crawl's pages and failures: a few at a time, or as one file. Also the list of its runs."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any, Literal, NotRequired

import orjson
from fastapi import APIRouter, Query, Response
from kafka import errors
from typing_extensions import TypedDict

from longline import writers
from longline.rest.app import store_of
from longline.rest.downloads import Download
from longline.rest.envelope import ApiError, ErrorKind, Succeeded, success
from longline.results.export import ExportedRecords
from longline.results.filtering import RecordFilter, read_matching
from longline.results.history import UnknownRun, checked_history
from longline.results.pager import Pager, ResultCursor, require_kafka
from longline.results.readers import ReaderPool, ResultBatch
from longline.results.shortening import shortened
from longline_shared.errors import LonglineError, ResultsExpired, UnknownCrawl
from longline_shared.protocol.commands import AppId, ShortId, SpiderId
from longline_shared.protocol.records import ResultStream
from longline_shared.service.process import ServiceProcess
from longline_shared.status.result_index import read_window
from longline_shared.status.run_history import (
    MOST_RUNS_AT_ONCE,
    HistoryQuery,
    RunSummary,
    read_run_history,
)

RecordLimit = Annotated[int, Query(ge=1, le=1_000)]
RecordSize = Annotated[int | None, Query(ge=1_000, le=1_000_000)]
CursorText = Annotated[str | None, Query(max_length=10_000)]
RunLimit = Annotated[int, Query(ge=1, le=MOST_RUNS_AT_ONCE)]
RunInQuery = Annotated[int | None, Query(ge=1, le=10**12)]
FileFormat = Literal["jsonl", "jsonl.gz", "csv", "parquet", "warc.gz", "markdown.zip"]

_EXPORTED_AT_ONCE = 2_000


class ResultPage(TypedDict):
    """The answer of `/crawl/pages` and `/crawl/failures`."""

    records: list[Any]
    cursor: str | None
    """For the next call. Null once the crawl has finished, and all has been read."""
    again: str
    """A cursor that gives these same records for the same `limit`, however the crawl has grown."""
    expired: int
    """How many results were left out here, since they can no longer be read."""
    passed_over: NotRequired[int]
    """With `status` or `outcome`: how many were read here, and did not match."""
    run: NotRequired[int]
    """Of a tracked or scheduled crawl: the run that these and the cursors are of."""


class RunList(TypedDict):
    """The answer of `/crawl/runs`."""

    runs: list[RunSummary]
    before: int | None
    """For the next call. Null if no earlier run is kept."""
    latest: int


@contextmanager
def _as_api_errors() -> Iterator[None]:
    try:
        yield
    except UnknownRun as error:
        raise ApiError(ErrorKind.NO_CRAWL, str(error)) from None
    except UnknownCrawl:
        cause = "it never ran, or it ended more than CRAWL_RETENTION ago"
        raise ApiError(ErrorKind.NO_CRAWL, cause) from None
    except ResultsExpired as error:
        raise ApiError(ErrorKind.EXPIRED, f"{error} partial=true gives the rest.") from None
    except LonglineError as error:
        raise ApiError(ErrorKind.BAD_REQUEST, str(error)) from None
    except errors.KafkaError as error:
        raise ApiError(ErrorKind.NO_KAFKA, str(error)) from None


def result_routes(process: ServiceProcess, readers: ReaderPool) -> APIRouter:
    router = APIRouter(tags=["results"])

    def pager_from(cursor: ResultCursor) -> Pager:
        require_kafka(process.settings)
        return Pager(cursor, partial(read_window, store_of(process)), readers)

    def add_reading_route(path: str, stream: ResultStream, summary: str) -> None:
        @router.get(path, response_model=Succeeded[ResultPage], summary=summary)
        async def read_results(
            appid: AppId,
            crawlid: ShortId,
            spiderid: SpiderId | None = None,
            run: RunInQuery = None,
            limit: RecordLimit = 100,
            cursor: CursorText = None,
            status: Literal["2xx", "3xx", "4xx", "5xx"] | None = None,
            outcome: Literal["failed", "skipped"] | None = None,
            cut: RecordSize = None,
        ) -> Response:
            """Each comes once. Go on until `cursor` is null, and pause after an empty answer that
            has passed over nothing. `status` and `outcome` filter, and `cut` shortens."""
            ids: dict[str, Any] = {"appid": appid, "crawlid": crawlid, "spiderid": spiderid}
            start = ResultCursor(**ids, run=run, stream=stream)
            with _as_api_errors():
                if outcome and stream != "failed":
                    raise LonglineError("outcome: only failure records have one")
                start = start.resumed(cursor) if cursor else start
                wanted = RecordFilter(stream, status, outcome)
                pager = pager_from(start)
                await pager.window()
                again = pager.cursor.encode()
                pager, batch, passed_over = await read_matching(pager, pager_from, wanted, limit)
            records = batch.records
            if cut:
                records = await asyncio.to_thread(
                    lambda: [shortened(r, cut) for r in batch.records]
                )
            following = None if pager.is_done else pager.cursor.encode()
            fragments = list(map(orjson.Fragment, records))
            page = ResultPage(
                records=fragments, cursor=following, again=again, expired=batch.expired
            )
            if status or outcome:
                page["passed_over"] = passed_over
            if pager.cursor.run:
                page["run"] = pager.cursor.run
            return success(page)

    add_reading_route("/crawl/pages", "crawled", "Read Pages Or Items")
    add_reading_route("/crawl/failures", "failed", "Read Failures")

    @router.get("/crawl/runs", response_model=Succeeded[RunList])
    async def list_runs(
        appid: AppId,
        crawlid: ShortId,
        spiderid: SpiderId | None = None,
        limit: RunLimit = 100,
        before: RunInQuery = None,
    ) -> Response:
        """The runs of a tracked or scheduled crawl that are still kept, newest first."""
        ids: dict[str, Any] = {"appid": appid, "crawlid": crawlid, "spiderid": spiderid}
        query = HistoryQuery(**ids, limit=limit, before=before)
        with _as_api_errors():
            history = checked_history(await read_run_history(store_of(process), query), query)
        return success(history.model_dump(include=set(RunList.__annotations__)))

    @router.get("/crawl/export", response_class=Response)
    async def export(
        appid: AppId,
        crawlid: ShortId,
        spiderid: SpiderId | None = None,
        run: RunInQuery = None,
        format: FileFormat = "jsonl",
        failures: bool = False,
        partial: bool = False,
    ) -> Response:
        """One file. Unless it may be `partial`, the crawl must have finished and not expired."""
        kind, download = writers.KINDS[format], Download()
        stream: ResultStream = "failed" if failures else "crawled"

        def batches() -> Iterator[ResultBatch]:
            while not pager.is_up_to_date:
                yield download.wait_for(pager.next(_EXPORTED_AT_ONCE))
            if not (partial or pager.is_done):  # It has been given new seeds meanwhile.
                raise ApiError(ErrorKind.UNFINISHED)

        with _as_api_errors():
            if failures and kind.needs:
                raise LonglineError("format: failure records go in jsonl, jsonl.gz, csv or parquet")
            ids: dict[str, Any] = {"appid": appid, "crawlid": crawlid, "spiderid": spiderid}
            pager = pager_from(ResultCursor(**ids, run=run, stream=stream))
            if not ((await pager.window()).is_over or partial):
                raise ApiError(ErrorKind.UNFINISHED, "partial=true gives what there is now")
            records = ExportedRecords(crawlid, batches(), is_partial=partial)
            name = re.sub(r"[^A-Za-z0-9_-]", "_", crawlid)
            name += f"-run{pager.cursor.run}" if pager.cursor.run else ""
            name += "-failures" * failures + kind.suffix
            return await download.respond(
                lambda out: writers.write_stream(kind, records, out),
                kind.media_type,
                {"Content-Disposition": f'attachment; filename="{name}"'},
            )

    return router
