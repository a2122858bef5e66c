"""Servers, sites and other things that the tests share."""
