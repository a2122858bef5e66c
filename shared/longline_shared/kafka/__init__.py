"""Kafka clients with Longline's settings, and its topics. Every call here blocks."""
