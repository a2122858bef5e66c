"""A test's own view of Redis, whether that is one server or a cluster."""

import redis


class _WholeCluster(redis.RedisCluster):
    def keys(self, pattern="*", **options):
        return super().keys(pattern, target_nodes=self.PRIMARIES, **options)


def cluster_client(url):
    """Unlike redis-py's own, it lists the keys of every master."""
    return _WholeCluster.from_url(url)
