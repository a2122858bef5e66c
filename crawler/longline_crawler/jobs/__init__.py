"""Jobs: crawls that get a spider instance of their own, as under `scrapy crawl`."""
