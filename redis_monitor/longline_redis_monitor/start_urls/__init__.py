"""Seeds from a Redis key, as scrapy-redis's users push them."""
