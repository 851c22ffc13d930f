"""Proposes the `[source]` settings for `odpipeline init`: `sample`, then `columns`, then `siblings`."""
