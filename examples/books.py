"""An ordinary Scrapy spider. It knows nothing of Longline.

Try it: longline crawl --spider examples/books.py --max-pages 10
"""

import scrapy


class Books(scrapy.Spider):
    name = "books"
    start_url = "https://books.toscrape.com/"

    async def start(self):
        yield scrapy.Request(self.start_url)

    def parse(self, response):
        yield from response.follow_all(css="h3 a", callback=self.parse_book)
        yield from response.follow_all(css=".next a")

    def parse_book(self, response):
        yield {
            "url": response.url,
            "title": response.css("h1::text").get(),
            "price": response.css(".price_color::text").get(),
        }
