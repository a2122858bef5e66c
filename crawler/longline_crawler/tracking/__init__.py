"""Tracked crawls: asking for known pages again, and telling what has changed."""
