"""The built-in spiders."""
