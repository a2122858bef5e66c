"""What the cluster is doing, read from Redis."""
