"""The ways in which `longline export` writes a crawl."""
