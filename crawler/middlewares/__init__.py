"""Downloader middlewares that give each crawl its own cookies and headers."""
