"""Odd but real servers and pages, and what Chromium and curl make of them."""
