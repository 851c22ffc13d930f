"""The contents of odpipeline.toml."""
