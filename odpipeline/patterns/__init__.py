"""Usual days, families, unusual days and effects: arrays in, arrays out."""
