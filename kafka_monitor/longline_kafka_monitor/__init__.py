"""Consumes commands, validates them and applies them to the frontier."""
