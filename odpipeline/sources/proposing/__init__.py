"""Proposes settings for `odpipeline init`: `sample`, then `columns`, then `siblings`, then `places`."""
