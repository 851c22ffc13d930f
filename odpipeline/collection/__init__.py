"""Lands a live MQTT feed as raw files."""
