"""The options that decide what a tracked crawl finds, and what a run says when they differ."""

from collections.abc import Sequence

from pydantic_core import to_json

from longline_shared.protocol.commands import Options
from longline_shared.protocol.masking import SECRET_NAME, is_standard_header
from longline_shared.urls import digest

_LISTS = ("allowed_domains", "allow_regex", "deny_regex", "deny_extensions", "formats")


def reading_rules(options: Options) -> dict[str, str]:
    """A digest of each. Secrets count only by name, since a login is often new for each run."""
    headers = {
        name.title(): value
        if is_standard_header(name.title()) and not SECRET_NAME.search(name)
        else None
        for name, value in (options.headers or {}).items()
    }
    pairs = (pair.partition("=") for pair in (options.cookie or "").split(";"))
    values = {
        "maxdepth": options.maxdepth or 0,
        "scope": options.scope,
        "sitemaps": options.sitemaps,
        "useragent": options.useragent,
        "headers": sorted(headers.items()),
        "cookie": sorted({name.strip() for name, has_value, _ in pairs if has_value}),
    }
    lists = {name: (own := getattr(options, name)) and sorted({*own}) for name in _LISTS}
    return {name: digest(to_json(value), 6).hex() for name, value in (values | lists).items()}


def notice_of(differing: Sequence[str]) -> str | None:
    """What a run will do whose rules of these names are not those of the run before."""
    if not differing:
        return None
    notice = (
        f"This run differs from the last in {', '.join(sorted(differing))}. It fetches each page "
        "in full, and publishes only real changes. Known pages that it leaves out are not removed."
    )
    if "formats" in differing:
        notice += (
            " This once, pages are compared in their earlier formats. One that has not changed is "
            "not published in the new ones: to get them all, reset the crawl."
        )
    return notice
