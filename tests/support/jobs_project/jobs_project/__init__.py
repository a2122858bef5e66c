"""A Scrapy project that knows nothing of Longline. Each run writes to the folder `tag`."""
