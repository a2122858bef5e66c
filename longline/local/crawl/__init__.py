"""`longline crawl`: one crawl on a private Redis, with files in place of Kafka."""
