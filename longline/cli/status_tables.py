"""An overview as `status` prints it."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from longline.terminal import by_status, counted, printable
from longline_shared.protocol.messages import LastRun
from longline_shared.status.overview import Overview
from longline_shared.status.views import CrawlView
from longline_shared.status.waiting import describe_awaited

_COUNTS = ("pages", "failed", "skipped", "retryable", "queued", "in_flight")
_crawl_cells = attrgetter("appid", "crawlid", "spiderid", "state", *_COUNTS)
_CRAWL_HEADINGS = ("App", "Crawl", "Spider", "State", "Pages", "Failed", "Skipped", "Retryable")
_SERIES_HEADINGS = ("App", "Crawl", "Spider", "Run", "Schedule", "Next run", "Tracked", "Last run")


def render(overview: Overview, earlier: Overview | None = None, *, why: bool = False) -> Group:
    workers = sum(process.role == "crawler" for process in overview.nodes)
    totals = [counted(overview.crawl_count, "crawl"), counted(workers, "worker")]
    totals += [f"{overview.queued:,} queued", f"{overview.in_flight:,} in flight"]
    if earlier and overview.now > earlier.now:
        rate = max(0, overview.pages - earlier.pages) / (overview.now - earlier.now)
        totals.append(f"{rate:,.1f} pages/s")
    parts: list[RenderableType] = [Text(", ".join(totals), "bold")]
    parts += _table(
        (*_CRAWL_HEADINGS, "Queued", "In flight", "Statuses"),
        ((*_crawl_cells(crawl), by_status(crawl.statuses)) for crawl in overview.crawls),
    )
    if hidden := overview.crawl_count - len(overview.crawls):
        parts.append(Text(f"and {hidden:,} more: raise --limit, or give --appid"))
    in_series = [crawl for crawl in overview.crawls if crawl.run or crawl.last_run]
    parts += _table(_SERIES_HEADINGS, (_series_cells(crawl, overview.now) for crawl in in_series))
    for crawl in overview.crawls:
        if crawl.notice:
            parts.append(Text(printable(f"{crawl.appid} {crawl.crawlid}: {crawl.notice}")))
        if crawl.awaited and not (why and crawl.waiting_for == "site"):
            text = describe_awaited(crawl.awaited[0], crawl.awaited_count, overview.now)
            parts.append(Text(printable(f"{crawl.appid} {crawl.crawlid}: {text}"), "yellow"))
    parts += _table(
        ("Service", "Spider", "Host", "PID", "Up", "Pages", "In flight", "Waiting for"),
        (
            (
                n.role,
                n.spider,
                n.host,
                str(n.pid),
                _span(overview.now - n.started_at),
                n.pages,
                n.in_flight,
                ", ".join(n.waiting),
            )
            for n in overview.nodes
        ),
    )
    if overview.spiders_without_workers:
        names = printable(", ".join(overview.spiders_without_workers))
        parts.append(Text(f"\nSpiders without workers: {names}", "yellow"))
    if why:
        parts += [Text(_reasons(crawl, overview.now)) for crawl in overview.crawls if crawl.why]
        parts += _table(
            ("Domain", "Queued", "Waiting for", "Next in"),
            (
                (d.domain, d.queued, d.waiting_for, _span(d.seconds) if d.seconds else None)
                for d in overview.domains
            ),
        )
        parts += _table(
            ("Failure", "Last hour", "Example"),
            (
                (f.reason, f.last_hour, f.examples[0]["url"][:200] if f.examples else None)
                for f in overview.failures
                if f.last_hour
            ),
        )
    return Group(*parts)


def _table(
    headings: Sequence[str], rows: Iterable[Sequence[str | int | None]]
) -> Iterator[RenderableType]:
    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        for column, value in zip(table.columns, row, strict=True):
            column.overflow = "fold"  # An id must stay whole, to be copied into `stop`.
            if isinstance(value, int):
                column.justify = "right"
        table.add_row(*(Text(f"{v:,}" if isinstance(v, int) else printable(v or "")) for v in row))
    if table.rows:
        yield from (Text(), table)


def _series_cells(crawl: CrawlView, now: float) -> tuple[str | int | None, ...]:
    timing, last = crawl.schedule, crawl.last_run
    schedule = f"every {timing:,} s" if isinstance(timing, int | float) else timing
    ids = crawl.appid, crawl.crawlid, crawl.spiderid
    ending = _last_run(last, now) if last else None
    return *ids, crawl.run, schedule, _next_run(crawl, now), crawl.tracked_pages, ending


def _next_run(crawl: CrawlView, now: float) -> str | None:
    if not crawl.schedule:
        return None
    if not crawl.next_run_at:
        return "paused" if crawl.state == "paused" else "none before its deadline"
    if crawl.is_turn_waiting:
        return "after this one"
    return f"in {_span(crawl.next_run_at - now)}" if crawl.next_run_at > now else "due"


def _last_run(last: LastRun, now: float) -> str:
    counts = [f"{count:,} {name}" for name, count in last.changes.items() if count]
    outcome = ", ".join(counts) or counted(last.pages, "page")
    outcome += f", {last.unchecked:,} unchecked" if last.unchecked else ""
    outcome += f", {last.failed:,} failed" if last.failed else ""
    return f"#{last.number} {last.reason} {_span(now - last.finished_at)} ago: {outcome}"


def _reasons(crawl: CrawlView, now: float) -> str:
    progress, lease = f"none in {_span(now - crawl.started_at)}", "none"
    if crawl.progress_at:
        progress = f"{_span(now - crawl.progress_at)} ago"
    if crawl.oldest_lease_at:
        lease = f"{_span(now - crawl.oldest_lease_at)} old"
        lease += f", for {crawl.oldest_lease_origin}" if crawl.oldest_lease_origin else ""
    lines = [f"{crawl.appid} {crawl.crawlid}: {crawl.why}"]
    lines += [f"  last progress: {progress}", f"  oldest lease: {lease}"]
    return "\n" + "\n".join(map(printable, lines))


def _span(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(seconds, 0):.1f} s"
