"""Which of a cluster's replies make a command that waits for them fail."""

from collections.abc import Iterable
from typing import Any

from longline.terminal import by_status, counted, forgotten, printable
from longline_shared.errors import LonglineError


def refuse_bad_outcomes(replies: Iterable[dict[str, Any]]) -> None:
    """Raises LonglineError for a rejection, a crawl with no good page, or a forgotten URL."""
    from longline_shared.protocol.commands import BUILT_IN_SPIDERS
    from longline_shared.protocol.messages import Finished

    rejections, bad, lost = [], [], 0
    for reply in replies:
        if reply.get("action") == "rejected":
            rejections.append(reply["error"])
        elif reply.get("action") == "retry":
            lost += reply["total_forgotten"]
        elif reply.get("action") == "finished":
            event = Finished(**reply)
            had_work = event.seeds or event.pages or event.failed or event.skipped
            if had_work and not event.has_good_result(
                is_built_in=event.spiderid in BUILT_IN_SPIDERS
            ):
                bad.append(event)
    problems = [forgotten(lost)] if lost else []
    if rejections:
        count = counted(len(rejections), "command")
        problems.append(f"The cluster rejected {count}: {rejections[0]}")
    if bad:
        first, others = bad[0], f" Nor did {len(bad) - 1:,} more." * (len(bad) > 1)
        counts = [by_status(first.statuses), f"{first.failed:,} failed, {first.skipped:,} skipped"]
        text = f"The crawl {first.crawlid} got no good page ({', '.join(filter(None, counts))})."
        if first.retryable and first.reason == "done":
            text += f" `longline retry` queues its {counted(first.retryable, 'URL')} again."
        problems.append(printable(text + others))
    if problems:
        raise LonglineError("\n".join(problems))
