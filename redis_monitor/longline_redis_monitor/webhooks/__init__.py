"""Telling webhooks that crawls have finished."""
