"""Reading sitemaps: XML or text, gzipped or not, and the indexes that list them."""

from scrapy.http import Response

from crawler.internals import Sitemap, gunzip
from crawler.robots_rules import sitemaps_in, within_limit

MAX_BYTES = 50 * 1024 * 1024
"""The sitemap protocol's own limit."""
MAX_LEVELS = 4


def named_in_robots(response: Response) -> list[str]:
    return sitemaps_in(within_limit(response.body)) if response.status == 200 else []


def read(response: Response) -> tuple[bool, list[str]]:
    """Whether it is an index of other sitemaps, and the URLs in it. Raises ValueError."""
    if response.status != 200:
        raise ValueError(f"the sitemap answered {response.status}")
    try:
        body = (
            gunzip(response.body, max_size=MAX_BYTES)
            if response.body[:2] == b"\x1f\x8b"
            else response.body
        )
        if body.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"http"):
            return False, body.decode("utf-8-sig", errors="replace").split()
        sitemap = Sitemap(body)
        locations = [entry["loc"] for entry in sitemap]
    except Exception as error:  # Each decoder has its own.
        raise ValueError(f"the sitemap cannot be read: {error}") from None
    if sitemap.type not in ("urlset", "sitemapindex"):
        raise ValueError("the file is not a sitemap")
    return sitemap.type == "sitemapindex", locations
