"""The `odpipeline` command."""
