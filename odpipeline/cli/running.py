"""Brings months up to date. Dagster is imported only if there is something to read or to compute."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from odpipeline.cli import results
from odpipeline.cli.console import err, out, print_error, printable, showing_progress
from odpipeline.defs import unfinished
from odpipeline.engine import publishing, raw_rows, status
from odpipeline.engine.failures import storage_faults_explained
from odpipeline.engine.kept_days import day_ranges
from odpipeline.engine.selection import monthly, needed_for
from odpipeline.engine.staleness import MonthState
from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.wording import some_of
from odpipeline.spacetime.months import Month

if TYPE_CHECKING:
    from odpipeline.defs.launch import Launcher


def run_months(workspace: Workspace, keys: Sequence[str], targets: Sequence[str] = (), *, force: bool = False) -> bool:
    """Whether every month succeeded. One that fails does not stop the others."""
    needed_for(workspace.steps, targets)  # refuses an unknown asset before anything is read
    errors: list[str] = []
    with workspace.scratch, showing_progress(), storage_faults_explained(workspace), ExitStack() as opened:
        launcher = _launcher_on_demand(workspace, opened)
        if workspace.scratch.abandoned():
            launcher()  # opening it closes the runs that were killed
        publishing.refresh_catalogue(workspace)
        months = named_months(workspace, keys)
        _read_raw_files(workspace, launcher)
        months = months or _every_month(workspace)
        with publishing.publishing_many(workspace):
            for month in _with_followers(workspace, months) if keys and not targets else months:
                try:
                    _run_month(workspace, month, targets, launcher, force=force and month in months)
                except PipelineError as error:
                    errors.append(str(error) if month.key in str(error) else f"{month.key}: {error}")
                    print_error(errors[-1])
            # This waits for the disk, so it is done while the catalogue is built.
            opened.enter_context(ThreadPoolExecutor(1)).submit(workspace.raw_index.drop_staged)
        for fault in (f"{file.name}: {file.fault}" for file in raw_rows.faulty_files(workspace)):
            if any(fault in error for error in errors):
                continue
            if keys:
                err.print(printable(f"Warning: {fault}"), style="yellow")
            else:
                errors.append(fault)
                print_error(fault)
    return not errors


def _read_raw_files(workspace: Workspace, launcher: Callable[[], Launcher]) -> None:
    """Loading Dagster and Pandera keeps only one core busy, so it is done while the new files are read."""
    index = workspace.raw_index_as_saved()
    with ThreadPoolExecutor(1) as meanwhile:
        if index.unread():
            # If either fails, it fails again where it is needed, and is reported there.
            meanwhile.submit(launcher)
            meanwhile.submit(import_module, "pandera.polars")
        index.refresh()
    workspace.raw_index = index


def _with_followers(workspace: Workspace, months: Sequence[Month]) -> Iterator[Month]:
    """The months in order, with each later one that has fallen behind only because it is compared with them."""
    for month in sorted({*months, *(month for month in status.months_to_show(workspace) if month > months[0])}):
        if month in months or status.waits_only_on_earlier_months(workspace, month):
            yield month


def _launcher_on_demand(workspace: Workspace, opened: ExitStack) -> Callable[[], Launcher]:
    @cache
    def open_launcher() -> Launcher:
        from odpipeline.defs.launch import launcher

        return opened.enter_context(launcher(workspace))

    return open_launcher


def _run_month(
    workspace: Workspace, month: Month, targets: Sequence[str], launcher: Callable[[], Launcher], *, force: bool
) -> None:
    with workspace.holding(month):
        if force and targets and workspace.store(month).is_purged:
            err.print(f"{month.key} was purged, so it is rebuilt to the end, or not at all.")
            targets = ()
        is_whole = not targets
        state = MonthState(workspace, month, force=force)
        status.refuse_what_cannot_run(state)
        stale = state.plan(needed_for(workspace.steps, targets or monthly(workspace.steps)))
        err.print(printable(f"{month.key}: {_situation(state, stale)}"), style="bold")
        if stale or (is_whole and unfinished.marker(workspace, month).exists()):
            launcher().materialise(month, list(stale), force=force, publish=is_whole)
        publishing.publish(workspace, month, force=force)
        # A study is followed by a run of the report, which prints these.
        if not any(workspace.steps[name].on_demand for name in targets):
            _print_failed_checks(workspace, month)
            if stale:
                results.print_month(workspace, month)
        if (kept := MonthState(workspace, month).kept) and kept.unused:
            raise PipelineError(f"{month.key} lacks its new rows for {day_ranges(kept.unused)}, as said above.")


def _situation(state: MonthState, stale: dict[str, list[str]]) -> str:
    first = next(iter(stale), "")
    assets = first if len(stale) == 1 else f"{len(stale)} assets, from {first}"
    words = f"running {assets}: {some_of(stale[first], 3)}" if stale else "up to date"
    return " ".join([f"{words}.", *status.notes(state)])


def _print_failed_checks(workspace: Workspace, month: Month) -> None:
    """They come before the results, and again on every run, since they say how far the results can be trusted."""
    published = workspace.store(month).published()
    for manifest in (published[name] for name in workspace.steps if name in published):
        for name, finding in manifest.findings.items():
            if not finding.passed:
                out.print(printable(f"{month.key} failed the check {name}: {finding.description}"), style="bold yellow")


def named_months(workspace: Workspace, keys: Sequence[str]) -> list[Month]:
    """Each key is a month, or a range such as 2025-01..2025-06."""
    settings, months = workspace.settings, set()
    for key in keys:
        first, _, last = key.partition("..")
        month, end = workspace.month(first), workspace.month(last or first)
        if month.key < settings.first_month:
            raise PipelineError(f"{month.key} is before first_month, which is {settings.first_month}.")
        if settings.last_month and end.key > settings.last_month:
            raise PipelineError(f"{end.key} is after last_month, which is {settings.last_month}.")
        if end.start > datetime.now(UTC):
            raise PipelineError(f"{end.key} has not begun.")
        if end < month:
            raise PipelineError(f"The range {key} ends before it starts.")
        while month <= end:
            months.add(month)
            month = month.shifted(1)
    return sorted(months)


def _every_month(workspace: Workspace) -> list[Month]:
    months = status.months_to_show(workspace)
    for notice in raw_rows.notices(workspace):
        err.print(printable(notice), style="yellow")
    for month in sorted(set(raw_rows.months_with_data(workspace)) - set(months)):
        if month.end > datetime.now(UTC):
            err.print(f"{month.key}: not over yet. To run it as it stands, use --month {month.key}.")
    if not months and not raw_rows.faulty_files(workspace):
        raise PipelineError(f"There is no month to run: {raw_rows.no_rows_explained(workspace)}")
    return months
