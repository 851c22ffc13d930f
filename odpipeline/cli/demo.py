"""The demo: a simulated city, run from start to finish."""

from pathlib import Path

from odpipeline.cli import results
from odpipeline.cli.console import err, out, showing_progress
from odpipeline.cli.running import run_months
from odpipeline.simulation.marking import is_simulated
from odpipeline.simulation.workspace import occupied_paths, simulate
from odpipeline.steps.graph import open_workspace


def run_demo(here: Path) -> bool:
    """Works in this folder, unless it holds someone's own settings or data: then in demo/ below it."""
    folder = here if is_simulated(here) or not occupied_paths(here) else here / "demo"
    is_new = not is_simulated(folder)
    if is_new:
        err.print(f"Simulating a small city in {folder}. The first run also compiles the kernels.")
        with showing_progress():
            simulate(folder)
    workspace = open_workspace(folder)
    succeeded = run_months(workspace, [])
    if succeeded:
        if not is_new:
            results.print_month(workspace, workspace.stored_months()[-1])
        out.print("\nThe data is simulated. To see the assets and their lineage, run `odpipeline ui` in that folder.")
    return succeeded
