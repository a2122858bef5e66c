"""Reading one crawl's results out of Kafka, for the client, `export` and REST alike."""
