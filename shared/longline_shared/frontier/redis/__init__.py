"""Connections to Redis: for commands, for scripts and for wake-up messages."""
