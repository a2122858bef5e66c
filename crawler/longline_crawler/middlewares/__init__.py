"""Downloader middlewares for each crawl's own cookies and headers, and for redirects."""
