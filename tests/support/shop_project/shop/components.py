import asyncio

from itemadapter import ItemAdapter
from scrapy import Request
from scrapy.exceptions import DropItem
from scrapy.http import HtmlResponse


class Stamp:
    """Marks each request, and answers one of them itself."""

    def process_request(self, request):
        request.headers["X-Stamp"] = "shop"
        if request.url.endswith("/canned"):
            return HtmlResponse(request.url, body=b"<h1>canned</h1>")
        return None


class Trail:
    """Counts the hops that led to a request."""

    async def process_spider_output(self, response, result):
        async for output in result:
            if isinstance(output, Request):
                output.meta["hops"] = response.meta.get("hops", 0) + 1
            yield output


class Discard:
    async def process_item(self, item):
        await asyncio.sleep(0)
        name = ItemAdapter(item).get("name")
        if name == "item 3":
            raise DropItem("sold out")
        if name == "poison":
            raise KeyError("no such shelf")
        return item


class IgnoreQuery:
    """A request fingerprinter."""

    def fingerprint(self, request):
        return request.url.partition("?")[0].encode()
