"""Transitions, the tensor, routes and candidate variables."""
