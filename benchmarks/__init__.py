"""Measures Longline beside other crawlers, on servers that it starts itself.

`workloads.py` says what is crawled and `crawl.py` runs it: on `web.py`, with `cluster.py` for
Longline and `peers/` for the rest. The other workloads have a file each, of the same name.
A benchmark is a function that yields a `Result` for each run; name it in `__main__.py` and the
table, the plot and the JSON file follow.
"""
