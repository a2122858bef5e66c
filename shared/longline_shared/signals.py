"""Scrapy signals that Longline adds."""

crawl_finished = object()
"""Sent in every worker of a crawl's spider when the crawl has finished, with `spider` and
`finished`, the message of that name. A worker cut off from Redis at that moment misses it."""
