"""Which raw files a month is made from, and which months the raw files hold."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.errors import PipelineError
from odpipeline.settings.model import Settings
from odpipeline.sources.dates import YEAR_FIRST_ADVICE, month_in_name
from odpipeline.sources.finding import existing_files
from odpipeline.sources.matching import NO_DEVICES
from odpipeline.sources.raw_index import RawFile
from odpipeline.spacetime.months import Month

# The longest scan window, within which a sighting across the month's edge can turn a move into flicker.
_FLICKER_MARGIN = timedelta(minutes=10)
# A file cut at midnight UTC, or a journey past midnight, puts a few hours into the next month.
_SPILL_OVER = timedelta(hours=15)


def window(settings: Settings, month: Month) -> tuple[datetime, datetime]:
    if settings.source.kind != "detections":
        return month.start, month.end
    past_the_end = timedelta(minutes=settings.minutes_past_month_end)
    return month.start - _FLICKER_MARGIN, month.end + past_the_end + _FLICKER_MARGIN


def faulty_files(workspace: Workspace) -> list[RawFile]:
    """The files that cannot be used, each with its `fault`."""
    first_month, now = workspace.settings.first_month, f"{datetime.now(UTC):%Y-%m}"
    faulty = []
    for file in workspace.raw_index.suspects():
        other_reading = file.month_if_year_first
        if (
            other_reading
            and first_month <= other_reading <= now
            and not any(first_month <= key <= now for key in file.months)
        ):
            fault = f"its dates read as {min(file.months)}, and first_month is {first_month}. {YEAR_FIRST_ADVICE}"
            file = file.model_copy(update={"fault": fault, "months_mentioned": [other_reading]})
        if file.fault:
            faulty.append(file)
    return faulty


def raw_files(workspace: Workspace, month: Month) -> list[RawFile]:
    """The files with rows in or near the month, once no unreadable file could belong to it."""
    faulty = faulty_files(workspace)
    stored = workspace.source_manifest(month) if faulty else None
    made_from = list(stored.inputs.files) if stored else []
    for file in faulty:
        was_used = any(name == file.name or name.startswith(f"{file.name}/") for name in made_from)
        if was_used or month.key in file.months_mentioned or month_in_name(file.name) in (None, month.key):
            raise PipelineError(f"{file.name}: {file.fault}")
    return workspace.raw_index.touching(*window(workspace.settings, month))


def rows_in(files: list[RawFile], month: Month) -> int:
    return sum(file.months[month.key].rows for file in files if month.key in file.months)


def files_with_rows(workspace: Workspace, month: Month) -> list[RawFile]:
    files = raw_files(workspace, month)
    if not rows_in(files, month):
        raise PipelineError(f"{month.key} is empty: {no_rows_explained(workspace)}")
    return files


def staged_parts(workspace: Workspace, month: Month) -> list[list[Path]]:
    """The usable rows of each of the month's files, as Parquet."""
    files = files_with_rows(workspace, month)
    held = {file.name: file.months[month.key] for file in files if month.key in file.months}
    if not any(contents.rows > contents.unreadable + contents.not_kept for contents in held.values()):
        for name, contents in held.items():
            for line, cause in contents.unreadable_lines:
                raise PipelineError(f"{name}: every row is unreadable. At line {line}, {cause}.")
        raise PipelineError(f"{next(iter(held))}: keep leaves out every row of {month.key}. Check its values.")
    return [parts for parts in workspace.raw_index.staged(files) if parts]


def no_rows_explained(workspace: Workspace) -> str:
    settings, index = workspace.settings, workspace.raw_index
    if held := index.months()["month"].unique().sort().to_list():
        span = held[0] if len(held) == 1 else f"{len(held)} months from {held[0]} to {held[-1]}"
        return f"{settings.source.path} has rows only for {span}, and first_month is {settings.first_month}."
    if quiet := [file.name for file in index.suspects() if file.quiet_messages]:
        return (
            f"{quiet[0]}: no message has a device identifier where the {settings.source.preset or 'device'} "
            f"{'preset looks' if settings.source.preset else 'path points'}. {NO_DEVICES} "
            'If the messages do have one, give its path: columns = { device = "path.to.it" }.'
        )
    return f"{', '.join(file.name for file in existing_files(workspace.root, settings.source.path)[:3])} has no rows."


def months_held(per_file: pl.DataFrame, zone: str) -> pl.DataFrame:
    """Each `month` of `RawIndex.months`, with its `rows`, its first file's `name`, and whether it `is_real`.

    A month is not real if its rows only spill over from the one before, or are strays: in every file that has
    them, they are under 1% of the file's fullest month, or no more than five and under 10%.
    """
    share = pl.col("rows") / pl.col("rows").max().over("name")
    is_stray = (share < 0.01) | ((share < 0.1) & (pl.col("rows") <= 5))
    months = (
        per_file.with_columns(is_stray=is_stray)
        .group_by("month")
        .agg(pl.sum("rows"), pl.max("last"), pl.min("name"), pl.all("is_stray"))
        .sort("month")
    )
    spills = [
        last < Month(key, zone).start + _SPILL_OVER and Month(key, zone).shifted(-1).key in months["month"]
        for key, last in months.select("month", "last").iter_rows()
    ]
    return months.with_columns(is_real=~pl.col("is_stray") & ~pl.Series(spills, dtype=pl.Boolean))


def months_with_data(workspace: Workspace) -> list[Month]:
    """The months from first_month to last_month that have begun, and have raw rows or stored results."""
    settings = workspace.settings
    held = months_held(workspace.raw_index.months(), settings.timezone)
    keys = held.filter(pl.col("is_real") | (pl.col("month") == settings.first_month))["month"]
    stored = (month for month in workspace.stored_months() if workspace.source_manifest(month))
    return sorted(
        month
        for month in {*stored, *map(settings.month, keys)}
        if settings.first_month <= month.key <= (settings.last_month or month.key) and month.start <= datetime.now(UTC)
    )


def notices(workspace: Workspace) -> list[str]:
    """A sentence on each kind of raw row that no month takes, for `run` and `status` to print."""
    settings = workspace.settings
    taken = [month.key for month in months_with_data(workspace)]
    left = months_held(workspace.raw_index.months(), settings.timezone).filter(~pl.col("month").is_in(taken))
    month, is_real, now = pl.col("month"), pl.col("is_real"), Month.containing(datetime.now(UTC), settings.timezone).key
    kinds = {
        f"are before first_month, {settings.first_month}. To take them, lower it": is_real
        & (month < settings.first_month),
        f"are after last_month, {settings.last_month}": is_real
        & (month > (settings.last_month or now))
        & (month <= now),
        "are dated in the future. Check the clock, or set time_format": is_real & (month > now),
        "are strays or spill over from the month before. `run --month` takes such a month anyway": ~is_real,
    }
    sentences = []
    for words, belongs in kinds.items():
        if (rows := left.filter(belongs)).height:
            keys = rows["month"].to_list()
            span = ", ".join(keys) if len(keys) <= 4 else f"{len(keys)} months from {keys[0]} to {keys[-1]}"
            count = f"{rows['rows'].sum():,} {'row' if rows['rows'].sum() == 1 else 'rows'}"
            sentences.append(f"Left out: {count} of {span}, as in {rows['name'][0]}. Such rows {words}.")
    return sentences
