"""Print a crawl's results until it has finished: python examples/consumer.py CRAWLID"""

import json
import os
import sys

from kafka import KafkaConsumer

hosts = os.environ.get("KAFKA_HOSTS", "localhost:9092").split(",")
prefix = os.environ.get("KAFKA_TOPIC_PREFIX", "demo")
crawlid = sys.argv[1]

pages, failures, events = (f"{prefix}.{s}_firehose" for s in ("crawled", "failed", "outbound"))
consumer = KafkaConsumer(
    pages, failures, events, bootstrap_servers=hosts, auto_offset_reset="earliest"
)
seen, ends = set(), None
while ends is None or any(consumer.position(part) < end for part, end in ends.items()):
    for record in (r for records in consumer.poll(500).values() for r in records):
        message = json.loads(record.value)
        if (message.get("appid"), message.get("crawlid")) != ("example", crawlid):
            continue
        if record.topic == events:
            if message.get("action") == "finished":
                # Every result is on its topic by now, but may not have been read yet.
                ends = consumer.end_offsets(list(consumer.assignment()))
        elif message["record_id"] not in seen:  # A record can come twice after a crash.
            seen.add(message["record_id"])
            # If a page is `truncated`, "Large records" in docs/commands.md shows how to get it all.
            print(message["status_code" if record.topic == pages else "reason"], message["url"])
consumer.close()
