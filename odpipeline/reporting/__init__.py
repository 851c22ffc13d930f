"""Turns a month's results into profiles, a report and exports that are safe to publish."""
