"""A file per asset: its declaration and a short function. Nothing here imports Dagster."""
