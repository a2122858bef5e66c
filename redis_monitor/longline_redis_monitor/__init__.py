"""Answers actions, expires crawls, recovers leases and announces finished crawls."""
