"""The spider whose request is in the saved cluster."""

import scrapy


class Saved(scrapy.Spider):
    name = "saved"

    def parse(self, response):
        yield {"url": response.url}
        if response.url.endswith(".test/"):
            options = {"method": "POST", "body": b"\xff", "cb_kwargs": {"pair": (1, "two")}}
            yield response.follow("/custom", self.parse_custom, priority=-1, **options)

    def parse_custom(self, response, pair):
        yield {"url": response.url, "pair": pair, "body": response.request.body.hex()}
