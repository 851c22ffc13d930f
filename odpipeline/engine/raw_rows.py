"""Which raw files a month is made from, and which months the raw files hold."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.errors import PipelineError
from odpipeline.settings.model import Settings
from odpipeline.sources.raw_index import RawFile, month_in_name
from odpipeline.sources.small_tables import existing_files
from odpipeline.spacetime.months import Month

# The longest scan window, within which a sighting across the month's edge can turn a move into flicker.
_FLICKER_MARGIN = timedelta(minutes=10)


def window(settings: Settings, month: Month) -> tuple[datetime, datetime]:
    if settings.source.kind != "detections":
        return month.start, month.end
    return month.start - _FLICKER_MARGIN, month.end + timedelta(
        minutes=settings.minutes_past_month_end
    ) + _FLICKER_MARGIN


def raw_files(workspace: Workspace, month: Month) -> list[RawFile]:
    """The files with rows in or near the month, once no unreadable file could belong to it."""
    files, stored = workspace.raw_index.files(), workspace.store(month).manifest("detections")
    for file in files:
        if file.fault and (
            month_in_name(file.name) in (None, month.key) or (stored and file.name in stored.inputs.files)
        ):
            raise PipelineError(f"{file.name}: {file.fault}")
    start, end = window(workspace.settings, month)
    return [file for file in files if file.touches(start, end)]


def rows_in(files: list[RawFile], month: Month) -> int:
    return sum(file.months[month.key].rows for file in files if month.key in file.months)


def files_with_rows(workspace: Workspace, month: Month) -> list[RawFile]:
    files = raw_files(workspace, month)
    if not rows_in(files, month):
        raise PipelineError(f"{month.key} is empty: {no_rows_explained(workspace)}")
    return files


def staged_parts(workspace: Workspace, month: Month) -> list[list[Path]]:
    """The readable rows of each of the month's files, as Parquet."""
    files = files_with_rows(workspace, month)
    parts = [parts for parts in workspace.raw_index.staged(files) if parts]
    if not parts:
        line, cause = next(file.months[month.key] for file in files if month.key in file.months).unreadable_lines[0]
        raise PipelineError(f"{files[0].name}: every row is unreadable. At line {line}, {cause}.")
    return parts


def no_rows_explained(workspace: Workspace) -> str:
    settings = workspace.settings
    existing_files(workspace.root, settings.source.path)
    held = sorted({key for file in workspace.raw_index.files() for key in file.months})
    if not held:
        return f"{', '.join(list(workspace.raw_index.paths)[:3])} has no rows."
    span = held[0] if len(held) == 1 else f"{len(held)} months from {held[0]} to {held[-1]}"
    return f"{settings.source.path} has rows only for {span}, and first_month is {settings.first_month}."


def months_with_data(workspace: Workspace) -> list[Month]:
    """The months from first_month on that have raw rows or stored results.

    A file cut at midnight UTC, or a journey past midnight, puts a few hours into the next month, which
    do not yet make it one.
    """
    settings = workspace.settings
    last_rows: dict[str, datetime] = {}
    for file in workspace.raw_index.files():
        for key, contents in file.months.items():
            last_rows[key] = max(contents.last, last_rows.get(key, contents.last))
    months = {month for month in workspace.stored_months() if workspace.store(month).manifest("detections")}
    for key, last_row in last_rows.items():
        month = settings.month(key)
        previous = month.shifted(-1).key
        if last_row >= month.start + timedelta(hours=15) or previous not in last_rows or key == settings.first_month:
            months.add(month)
    return sorted(month for month in months if month.key >= settings.first_month and month.start <= datetime.now(UTC))
