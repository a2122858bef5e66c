"""Drives scrapy-redis's scheduler, queue and dupefilter through the steps of `frontier.py`."""

from scrapy import Request, Spider
from scrapy.settings import Settings
from scrapy_redis.scheduler import Scheduler

from benchmarks.peers.channel import Channel
from benchmarks.peers.on_scrapy import redis_settings


def main() -> None:
    channel = Channel()
    spider = Spider("pages")
    spider.settings = Settings(redis_settings(channel.job["redis_url"]))
    scheduler = Scheduler.from_settings(spider.settings)
    scheduler.open(spider)

    # With the depth and the Referer that Scrapy's default middlewares give every link.
    def admit(urls: list[str]) -> int:
        links = (Request(url, headers={"Referer": urls[0]}, meta={"depth": 1}) for url in urls)
        return sum(map(scheduler.enqueue_request, links))

    channel.tell("ready")
    channel.tell(admit(channel.job["urls"]))
    taken = [request.url for request in iter(scheduler.next_request, None)]
    channel.tell(len(scheduler))
    channel.tell([taken, admit(channel.job["repeats"])])


if __name__ == "__main__":
    main()
