"""Runs studies, and prints what they found."""

from collections.abc import Sequence

import polars as pl

from odpipeline.cli.console import out, print_table, printable
from odpipeline.cli.running import named_months, run_months
from odpipeline.engine.result import Result
from odpipeline.engine.selection import needed_for
from odpipeline.engine.staleness import MonthState
from odpipeline.engine.step import Step
from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.markdown import cell_text
from odpipeline.settings.model import nearest
from odpipeline.spacetime.months import Month
from odpipeline.steps.studies import study_name


def run_studies(workspace: Workspace, names: Sequence[str], keys: Sequence[str]) -> bool:
    """Whether every month succeeded. Without names, runs every study."""
    steps = workspace.steps
    known = [name.removeprefix(study_name("")) for name, step in steps.items() if step.on_demand]
    for name in names:
        if name not in known:
            raise PipelineError(
                f"There is no study {name!r}; the nearest is {nearest(name, known)!r}. All: {', '.join(known)}."
            )
    targets = [study_name(name) for name in known if not names or name in names]
    succeeded = run_months(workspace, keys, targets)
    showing = [name for name, step in steps.items() if any(wanted.step in targets for wanted in step.consults)]
    if succeeded and showing:
        succeeded = run_months(workspace, keys, showing)
    with workspace.scratch:
        for month in named_months(workspace, keys) or workspace.stored_months():
            state = MonthState(workspace, month)
            if not (stored := [name for name in targets if name in state.coherent]):
                continue
            stale = state.plan(needed_for(steps, stored))
            for name in stored:
                if name not in stale:
                    _print_findings(month, steps[name], Result(state.store, state.coherent[name]))
    return succeeded


def _print_findings(month: Month, step: Step, result: Result) -> None:
    summary = result.read(step.tables[0])
    out.print(f"\n{step.name} for {month.key}", style="bold")
    for part in _parts_that_fit(summary, out.width) if summary.height else []:
        print_table([name.replace("_", " ") for name in part.columns], part.iter_rows())
        out.print()
    out.print(printable(result.facts["summary"]))
    out.print(f"In the catalogue: {', '.join(table.name for table in step.tables)}")


def _parts_that_fit(summary: pl.DataFrame, width: int) -> list[pl.DataFrame]:
    """A wide table as several, each with the columns that name its rows, so that no word is cut short."""
    needs = {
        column.name: 3 + max(map(len, [column.name, *" ".join(map(cell_text, column)).split()])) for column in summary
    }
    naming = [name for name in summary.columns if name in ("candidate", "setting", "value", "depth")]
    parts = [list(naming)]
    for name in summary.drop(naming).columns:
        if sum(needs[shown] for shown in [*parts[-1], name]) > width:
            parts.append(list(naming))
        parts[-1].append(name)
    return [summary.select(part) for part in parts]
