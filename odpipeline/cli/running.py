"""Brings months up to date. Dagster is imported only if something is stale."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING

from odpipeline.cli import results
from odpipeline.cli.console import err, print_error, printable, showing_progress
from odpipeline.engine import raw_rows
from odpipeline.engine.execution import storage_faults_explained
from odpipeline.engine.publishing import publish, refresh_catalogue
from odpipeline.engine.selection import monthly, needed_for
from odpipeline.engine.staleness import MonthState
from odpipeline.engine.step import Step
from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.errors import PipelineError
from odpipeline.spacetime.months import Month
from odpipeline.steps.graph import steps_of
from odpipeline.steps.shared.accounting import some_of

if TYPE_CHECKING:
    from odpipeline.defs.launch import Launcher


def run_months(workspace: Workspace, keys: Sequence[str], targets: Sequence[str] = (), *, force: bool = False) -> bool:
    """Whether every month succeeded. One that fails does not stop the others."""
    steps = steps_of(workspace.settings)
    wanted = needed_for(steps, targets or monthly(steps))
    succeeded = True
    with workspace.scratch, showing_progress(), storage_faults_explained(workspace), ExitStack() as opened:
        launcher = _launcher_on_demand(workspace, opened)
        if workspace.scratch.abandoned():
            launcher()  # opening it closes the runs that were killed
        refresh_catalogue(workspace)
        months = named_months(workspace, keys) or _every_month(workspace)
        for month in months:
            try:
                _run_month(workspace, month, wanted, launcher, force=force)
            except PipelineError as error:
                print_error(str(error) if month.key in str(error) else f"{month.key}: {error}")
                succeeded = False
        for file in [] if keys or not succeeded else workspace.raw_index.files():
            if file.fault:
                print_error(f"{file.name}: {file.fault}")
                succeeded = False
    return succeeded


def _launcher_on_demand(workspace: Workspace, opened: ExitStack) -> Callable[[], Launcher]:
    @cache
    def open_launcher() -> Launcher:
        from odpipeline.defs.launch import launcher

        return opened.enter_context(launcher(workspace))

    return open_launcher


def _run_month(
    workspace: Workspace, month: Month, steps: Sequence[Step], launcher: Callable[[], Launcher], *, force: bool
) -> None:
    with workspace.holding(month):
        state = MonthState(workspace, month, force=force)
        stale = state.plan(steps)
        if "detections" in stale:
            raw_rows.files_with_rows(workspace, month)
        err.print(printable(f"{month.key}: {_situation(state, stale)}"), style="bold")
        if stale:
            launcher().materialise(month, list(stale), force=force)
            results.print_month(workspace, month)
        else:
            publish(workspace, month, finished=False, catalogue_is_current=True)


def _situation(state: MonthState, stale: dict[str, list[str]]) -> str:
    if state.is_purged and not stale:
        return "up to date (purged)"
    first = next(iter(stale), "")
    words = f"running {len(stale)} assets, from {first}: {some_of(stale[first], 3)}" if stale else "up to date"
    if not state.is_purged and state.raw_rows_are_gone:
        words += (
            f". Its detections are kept as they are, because raw files have gone ({some_of(state.gone_files, 3)}); "
            "--force recomputes the month from the files that are left"
        )
    return words


def named_months(workspace: Workspace, keys: Sequence[str]) -> list[Month]:
    """Each key is a month, or a range such as 2025-01..2025-06."""
    settings, months = workspace.settings, set()
    for key in keys:
        first, _, last = key.partition("..")
        month, end = workspace.month(first), workspace.month(last or first)
        if month.key < settings.first_month:
            raise PipelineError(f"{month.key} is before first_month, which is {settings.first_month}.")
        if end.start > datetime.now(UTC):
            raise PipelineError(f"{end.key} has not begun.")
        if end < month:
            raise PipelineError(f"The range {key} ends before it starts.")
        while month <= end:
            months.add(month)
            month = month.shifted(1)
    return sorted(months)


def _every_month(workspace: Workspace) -> list[Month]:
    months = raw_rows.months_with_data(workspace)
    if len(months) > 1 and months[-1].end > datetime.now(UTC) and months[-1] not in workspace.stored_months():
        err.print(f"{months[-1].key}: not over yet. To run it as it stands, use --month {months.pop().key}.")
    if not months and not any(file.fault for file in workspace.raw_index.files()):
        raise PipelineError(f"There is no month to run: {raw_rows.no_rows_explained(workspace)}")
    return months
