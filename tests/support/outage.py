"""A small site of which any part can be down, and the commands of the guide for that."""

import re
import shlex
from pathlib import Path

from tests.support.site import Reply, html, redirect

HEALTHY = {
    "/": html("/a", "/b", "/c", "/missing", "/moved"),
    "/a": html("/", "/a1"),
    "/b": html("/a", "/b1"),
    "/c": "c",
    "/moved": redirect("/new"),
    **dict.fromkeys(("/a1", "/b1", "/new"), "leaf"),
}
"""/missing answers 404."""
WHOLE = sorted([*((path, 200) for path in HEALTHY if path != "/moved"), ("/missing", 404)])
"""What a crawl of it gives, to a depth of 2."""
BAD_GATEWAY = Reply("bad gateway", 502)
PARTLY_DOWN = HEALTHY | {"/b": BAD_GATEWAY, "/new": BAD_GATEWAY, "/c": Reply(drop=True)}
LOST = ["/b", "/b1", "/c", "/new"]
"""What a retry has to fetch after that."""
ALL_DOWN = dict.fromkeys(HEALTHY, BAD_GATEWAY)


def outcomes(site, pages):
    return sorted((page["url"].removeprefix(site.origin), page["status_code"]) for page in pages)


def recover(site):
    site.pages = dict(HEALTHY)
    site.hits.clear()


def guide_commands(heading, site, page="site-down.md"):
    """The arguments of each command in one section of a page of the docs."""
    guide = (Path(__file__).parents[2] / "docs" / page).read_text()
    section = guide.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    blocks = "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
    lines = re.findall(r"^ *longline (.*)", blocks, re.MULTILINE)
    return [shlex.split(line.replace("https://example.com/", site.url())) for line in lines]
