"""A command's `useragent`, `headers` and `cookie`. The last two go only to the seed's own site."""

from scrapy import Request

from longline_crawler.worker.lease_state import current_lease
from longline_shared.urls import resolve, site_of

_COOKIE_ATTRIBUTES = frozenset({"path", "domain", "expires", "max-age", "samesite", "priority"})


def cookie_pairs(text: str) -> dict[str, str]:
    """`a=1; b=2`, leaving out the attributes that come along when a Set-Cookie line is pasted."""
    parts = (part.strip().partition("=") for part in text.removeprefix("Cookie:").split(";"))
    return {
        name.strip(): value
        for name, equals, value in parts
        if equals and name.strip().lower() not in _COOKIE_ATTRIBUTES
    }


def merged_cookies(given: dict[str, str], from_site: str) -> str:
    """A Cookie header with all that the site has set, and the given cookies of other names."""
    kept = [pair for pair in from_site.split("; ") if pair]
    names = {pair.partition("=")[0] for pair in kept}
    return "; ".join([f"{name}={given[name]}" for name in given if name not in names] + kept)


class CrawlHeadersMiddleware:
    """Adds a command's headers. It runs after the cookies middleware, whose cookies win."""

    def process_request(self, request: Request) -> None:
        if (state := current_lease.get()) is None:
            return
        options = state.options.command
        if options.useragent:
            request.headers["User-Agent"] = options.useragent
        if not state.options.has_secrets:
            return
        own = {name.title(): value for name, value in (options.headers or {}).items()}
        cookies = cookie_pairs(own.pop("Cookie", "")) | cookie_pairs(options.cookie or "")
        seed = state.seed_url or request.url
        if site_of(resolve(request.url).origin) != site_of(resolve(seed).origin):
            # A redirect is a copy of its request, with the headers that were added to that.
            for name, value in own.items():
                if request.headers.get(name) == value.encode():
                    del request.headers[name]
            return
        request.headers.update(own)
        if cookies:
            from_site = (request.headers.get("Cookie") or b"").decode(errors="surrogateescape")
            merged = merged_cookies(cookies, from_site)
            request.headers["Cookie"] = merged.encode(errors="surrogateescape")
