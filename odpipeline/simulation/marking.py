"""Tells a simulated workspace from a real one, without loading the simulator."""

from pathlib import Path

HEADING = "# The data in this workspace is simulated: an invented city, written by `odpipeline simulate`."


def is_simulated(folder: Path) -> bool:
    settings = folder / "odpipeline.toml"
    has_truth = (folder / "data/true_journeys.parquet").exists()
    return has_truth and settings.exists() and HEADING.encode() in settings.read_bytes()
