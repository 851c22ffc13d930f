"""Files and payloads in, typed rows out."""
