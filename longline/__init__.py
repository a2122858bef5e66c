"""Longline: a Kafka-driven crawl cluster for Scrapy."""
