"""A seeded, invented city whose true journeys are known."""
