"""A cluster's topics, as an operator changes them."""

import json
from contextlib import closing, suppress

from kafka import TopicPartition, errors

from longline_shared.kafka import clients
from longline_shared.kafka.topics import describe_topic
from longline_shared.settings import Settings
from tests.support.cluster import APP
from tests.support.waiting import wait_for


class ChangingTopic:
    """One of a cluster's topics, as an operator changes it."""

    def __init__(self, cluster, stream):
        self.settings = Settings.parse({k: str(v) for k, v in cluster.settings.items()})
        self.name = self.settings.topic(stream)

    def widen(self):
        """Returns the new partition."""
        with closing(clients.open_admin(self.settings)) as admin:
            count = len(describe_topic(admin, self.name).partitions)
            admin.create_partitions({self.name: count + 1})
            wait_for(lambda: count in describe_topic(admin, self.name).partitions)
        return count

    def recreate(self, partitions):
        def create():
            admin.delete_topics([self.name])  # Again, if a service's producer has made it first.
            with suppress(errors.TopicAlreadyExistsError):
                wanted = {"num_partitions": partitions, "replication_factor": 1}
                return admin.create_topics({self.name: wanted})

        with closing(clients.open_admin(self.settings)) as admin:
            wait_for(create)
            admin.wait_for_topics([self.name])

    def write(self, partition, name, **fields):
        value = json.dumps({"appid": APP, "name": name, **fields}).encode()
        with closing(clients.open_producer(self.settings)) as producer:
            producer.send(self.name, value, name.encode(), partition=partition).get(30)

    def partitions(self):
        with closing(clients.open_admin(self.settings)) as admin:
            return sorted(describe_topic(admin, self.name).partitions)

    def size_of(self, partition):
        with closing(clients.open_consumer(self.settings)) as consumer:
            return sum(consumer.end_offsets([TopicPartition(self.name, partition)]).values())

    def expire(self, partition):
        """As Kafka's retention would."""
        with closing(clients.open_admin(self.settings)) as admin:
            admin.delete_records({TopicPartition(self.name, partition): -1})
