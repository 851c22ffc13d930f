"""What a step is, and how one is run, judged stale, published and purged. It knows no particular step."""
