"""Advice for users who come from Scrapy Cluster or scrapy-redis."""
