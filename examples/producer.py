"""Start a crawl with nothing but a Kafka client: python examples/producer.py CRAWLID URL..."""

import json
import os
import sys

from kafka import KafkaProducer

hosts = os.environ.get("KAFKA_HOSTS", "localhost:9092").split(",")
prefix = os.environ.get("KAFKA_TOPIC_PREFIX", "demo")
crawlid, *urls = sys.argv[1:]

command = {"appid": "example", "crawlid": crawlid, "urls": urls, "maxdepth": 1, "scope": "domain"}
producer = KafkaProducer(bootstrap_servers=hosts)
producer.send(f"{prefix}.incoming", json.dumps(command).encode(), key=b"example").get(30)
producer.close()
