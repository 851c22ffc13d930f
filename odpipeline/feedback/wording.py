"""Phrases that several messages share."""

from collections.abc import Sequence


def some_of(names: Sequence[str], most: int = 10) -> str:
    """Such as "a, b and 7 more"."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
