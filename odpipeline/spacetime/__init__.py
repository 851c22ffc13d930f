"""Months, local time and distances, which every layer measures in the same way."""
