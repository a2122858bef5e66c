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

    # These requests are as small as any can be. A crawl's also have a Referer and a depth.
    def admit(urls: list[str]) -> int:
        return sum(scheduler.enqueue_request(Request(url)) for url in urls)

    channel.tell("ready")
    channel.tell(admit(channel.job["urls"]))
    taken = [request.url for request in iter(scheduler.next_request, None)]
    channel.tell(len(scheduler))
    channel.tell([taken, admit(channel.job["repeats"])])


if __name__ == "__main__":
    main()
