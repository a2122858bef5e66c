"""The Scrapy project in `shop_project`, and the site that its spiders read."""

import gzip
import json
from pathlib import Path
from urllib.parse import quote

from tests.support.site import Reply, redirect

PROJECT = Path(__file__).parent / "shop_project"
CASES = PROJECT / "shop" / "spiders" / "cases.py"
CRAWL_IDS = ("record_id", "appid", "crawlid", "spiderid", "attrs")


def own_fields(item):
    return {key: value for key, value in item.items() if key not in CRAWL_IDS}


def _listing(number):
    items = range(number * 3 - 2, number * 3 + 1)
    links = [f'<a class="item" href="/item/{n}">No. {n}</a>' for n in items]
    links += [f'<a class="next" href="/list/{number + 1}">next</a>'] * (number < 4)
    return "".join(links) + '<a href="/list/1">first</a>'


def _echo(hit):
    headers = {name: hit.headers.get(name) for name in ("Cookie", "Content-Type", "X-Stamp")}
    echo = {"method": hit.method, "body": hit.body.decode(), **headers}
    return Reply(json.dumps(echo), headers={"Content-Type": "application/json"})


def _log_in(hit):
    home = f"/home?{hit.body.decode()}"
    return Reply(status=303, headers={"Set-Cookie": f"s={quote(hit.body)}", "Location": home})


def _xml(text):
    return Reply(text, headers={"Content-Type": "application/xml"})


def stock(site, elsewhere):
    """Fill a site with the shop's pages. The first of them also links to `elsewhere`."""
    urls = "".join(f"<url><loc>{site.url(f'/item/{n}')}</loc></url>" for n in range(1, 9))
    index = f"<sitemap><loc>{site.url('/items.xml.gz')}</loc></sitemap>"
    entries = "".join(f'<entry file="/{name}.bin"/>' for name in ("a", "b", "absent"))
    site.pages |= {f"/list/{n}": _listing(n) for n in range(1, 5)}
    site.pages |= {f"/item/{n}": f"<h1>item {n}</h1><p>größe {n}</p>" for n in range(1, 13)}
    site.pages["/list/1"] += f'<a href="{elsewhere}/item/0">ad</a>'
    site.pages |= {
        "/moved": redirect("/about"),
        "/about": "about",
        "/broken": Reply("", 500),
        "/login": _log_in,
        "/home?user=ann": "home",
        "/home?user=bj%C3%B8rn": "home",
        "/echo": _echo,
        "/echo?own": _echo,
        "/sitemaps.xml": _xml(f"<sitemapindex>{index}</sitemapindex>"),
        "/items.xml.gz": Reply(
            gzip.compress(f"<urlset>{urls}</urlset>".encode()),
            headers={"Content-Type": "application/gzip"},
        ),
        "/feed.xml": _xml(f"<feed>{entries}</feed>"),
        "/a.bin": b"\x00\xff" * 100,
        "/b.bin": b"b",
    }
    return site
