"""Runs Redis and Kafka on this machine, for `up`, `crawl`, the tests and the benchmarks."""
