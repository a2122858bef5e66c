"""Longline's tests."""
