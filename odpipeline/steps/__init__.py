"""The monthly steps, and what decides whether each must run. Nothing here imports Dagster."""
