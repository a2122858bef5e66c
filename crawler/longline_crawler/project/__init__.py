"""Loading a user's Scrapy project, and checking that it can run on a worker."""
