"""Old names, until their callers have moved."""

from odpipeline.sources.parsing import device_hashes, looks_like_address  # noqa: F401
