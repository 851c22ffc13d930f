"""Shows what a purge would remove, asks, and removes it."""

import typer

from odpipeline.cli.console import err, out, print_table, showing_progress
from odpipeline.engine import retention
from odpipeline.engine.workspace import Workspace


def purge_before(workspace: Workspace, before: str, *, yes: bool) -> None:
    holdings = retention.device_level_holdings(workspace, workspace.month(before))
    # A run that was killed leaves parsed raw rows there, even if it stored nothing.
    workspace.scratch.remove_abandoned()
    if not holdings:
        out.print(f"There are no device-level tables before {before}.")
        return
    rows = [(held.month, held.table, f"{held.rows:,}", f"{held.size / 1e6:,.1f}") for held in holdings]
    print_table(["month", "table", "rows", "MB"], rows, "These tables will be removed")
    err.print("Those months will no longer be recomputed. Raw files are not touched: remove them yourself.")
    months = [workspace.month(key) for key in dict.fromkeys(held.month for held in holdings)]
    if unfinished := [month.key for month in months if not retention.is_finished(workspace, month)]:
        err.print(f"Warning: these have not been run to the end, and will stay so: {', '.join(unfinished)}.")
    if not yes:
        typer.confirm("Remove them?", abort=True)
    with showing_progress():
        retention.purge_months(workspace, months)
    out.print("Removed.")
