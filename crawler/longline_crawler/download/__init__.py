"""Fetching a request: its permit, robots.txt, the address rule and HTTP."""
