"""The Scrapy side: takes leases from the frontier, fetches them and publishes the results."""
