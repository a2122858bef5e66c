"""Scrapy requests to queue entries and back."""
