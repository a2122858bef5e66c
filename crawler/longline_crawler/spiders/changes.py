"""Which responses of a tracked crawl give a record, and what that record says has changed."""

from scrapy.http import Response

from longline_crawler.spiders.formats import add_formats
from longline_crawler.spiders.page_record import PageItem
from longline_crawler.tracking.hashes import content_hash, texts_of
from longline_crawler.tracking.page_check import PageCheck
from longline_crawler.worker.lease_state import LeaseState
from longline_shared.frontier.entries import ID_SIZE
from longline_shared.urls import FINGERPRINT_SIZE, digest

_GONE = (404, 410)


async def is_change(
    page: PageItem, state: LeaseState, check: PageCheck, response: Response, *, is_private: bool
) -> bool:
    """Whether to publish the page. If so, it now has its formats, `change` and `content_hash`."""
    is_good, is_gone = response.status < 300, response.status in _GONE or response is check.move
    if not (is_good or is_gone):
        state.ending.fail("http_status", f"status {response.status}: an error page is no change")
        return False
    if state.entry.is_revisit:
        if is_good:
            check.note_links_read()
        return False
    if is_gone and not check.may_be_held:
        if check.known.was_asked:  # Or dead URLs would in time use up the whole of a page cap.
            state.ending.drop_page(counts_status=True)
        return False
    if state.options.has_formats:
        await add_formats(page, state, response, is_private=is_private)
    bases = check.bases if is_good else ()
    hashes = {basis: await _hash(basis, page, state, response) for basis in bases} or None
    with state.progress:
        ask = state.context.ask_about(state.lease.origin)
        change = await check.compare(response, hashes, state.lease.permit.token, ask)
    if check.verdict == "lost":
        state.writes.abandon()
    elif check.verdict == "later":
        state.ending.drop_page()
    elif check.verdict == "doubtful" and not check.move:  # A move ends as its target does.
        why = "that removes no page while one that sets its site's cookie fails or redirects"
        state.ending.fail_for_now("http_status", f"status {response.status}: {why}")
    if not change:
        return False
    own = hashes[check.basis] if hashes else check.known.hash
    page["url"], page["change"], page["content_hash"] = check.url, change, own.hex() or None
    # Another try may find other content, and another request the same change.
    place = state.lease.run.encode() + state.entry.payload[:FINGERPRINT_SIZE]
    page["record_id"] = digest(place + change.encode() + own, ID_SIZE).hex()
    return True


async def _hash(basis: int, page: PageItem, state: LeaseState, response: Response) -> bytes:
    if not all(name in page for name in texts_of(basis)):
        page = PageItem(timestamp=page["timestamp"])
        await add_formats(page, state, response, is_private=True, instead=texts_of(basis))
    return content_hash(basis, page, response.body)
