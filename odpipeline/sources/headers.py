"""Old names, until their callers have moved."""

from odpipeline.sources.matching import FAULT, LINE, Wanted  # noqa: F401
