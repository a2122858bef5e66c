"""Runs spiders side by side under plain Scrapy. Its argument lists their names and arguments."""

import json
import sys

from scrapy.crawler import AsyncCrawlerProcess
from scrapy.utils.project import get_project_settings

settings = get_project_settings()
settings.set("LOG_LEVEL", "ERROR")
process = AsyncCrawlerProcess(settings)
for name, arguments in json.loads(sys.argv[1]):
    process.crawl(name, **arguments)
process.start()
