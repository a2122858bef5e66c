"""All of the cluster's shared state, in Redis. `store.py` describes every key."""
