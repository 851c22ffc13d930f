"""Counts every row that is left out. A large loss is a failed check, and a month that is mostly lost fails."""

from collections import Counter
from collections.abc import Mapping, Sequence

from odpipeline.engine import raw_rows
from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Check
from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.progress import log
from odpipeline.feedback.wording import some_of
from odpipeline.mobility.staged import StagedRows
from odpipeline.sources.sensors import match_ids
from odpipeline.spacetime.months import Month
from odpipeline.warehouse.tables.mobility import DROPPED, REASONS, ROW_COUNTS, UNREADABLE_ROWS

ROWS_ADD_UP = Check("rows_add_up", "The rows kept and the rows dropped make up the rows that came in.")
FEW_ROWS_LOST = Check("few_rows_lost", "No large share of the rows is left out.", warns=True)
MANY_ROWS = 0.25
"""The share from which rows that are no fault are still worth a warning."""
_IDS_RECORDED = 200


def staged_rows(workspace: Workspace, month: Month) -> StagedRows:
    return StagedRows(raw_rows.staged_parts(workspace, month), raw_rows.window(workspace.settings, month))


def close_raw_rows(context: StepContext, kept: int, dropped: Counter[str], unknown_ids: Sequence[str]) -> None:
    """Accounts for the raw rows. Those that came in were counted by the readers, so the sum can fail."""
    month = context.month
    _refuse_unplaced_sensors(context, unknown_ids)
    files = raw_rows.raw_files(context.workspace, month)
    contents = {file.name: file.months[month.key] for file in files if month.key in file.months}
    total = sum(held.rows for held in contents.values())
    for held in contents.values():
        dropped = dropped + Counter(unreadable=held.unreadable, not_kept=held.not_kept)
    located = [
        {"file": name, "line": line, "cause": cause}
        for name, held in contents.items()
        for line, cause in held.unreadable_lines
    ]
    details = _advice(context, unknown_ids if kept or context.settings.source.kind != "detections" else [])
    if located:
        details["unreadable"] = " (the first is {file}, line {line}: {cause})".format_map(located[0])
    losses = {
        reason: f"{rows:,} rows {REASONS[reason].words}{details.get(reason, '')}" for reason, rows in dropped.items()
    }

    # Rows that were never journeys are left out of the shares, so that they cannot hide a fault.
    unreadable = dropped["unreadable"] / max(total - dropped["not_kept"], 1)
    unknown = dropped["unknown_sensor"] / max(dropped["unknown_sensor"] + dropped["repeated"] + kept, 1)
    lost_share = 1 - (1 - unreadable) * (1 - unknown)
    faults = [losses[reason] for reason in ("unreadable", "unknown_sensor") if reason in losses]
    if lost_share > context.settings.transitions.max_lost_share:
        raise PipelineError(f"{month.key} loses too many of its {total:,} rows: {'. '.join(faults)}.")
    if not kept:
        raise PipelineError(f"{month.key} is empty, since every row is left out: {'. '.join(losses.values())}.")
    notable = [reason for reason in losses if REASONS[reason].kind == "notable"]
    large = faults if lost_share > context.settings.transitions.large_loss_share else []
    if sum(dropped[reason] for reason in notable) > MANY_ROWS * total:
        large = [*large, *(losses[reason] for reason in notable)]
    for fault in faults:
        if fault not in large:
            log.warning("Left out: %s.", fault)
    record(context, total, kept, dropped)
    check_losses(context, f"{total:,} rows", large)
    context.write(UNREADABLE_ROWS, UNREADABLE_ROWS.from_rows(located))
    context.note(
        raw_files=len(contents),
        raw_rows=total,
        lost_share=lost_share,
        unknown_sensor_ids=list(unknown_ids[:_IDS_RECORDED]) if kept else [],
        rows_in_clock_change=sum(held.in_clock_change for held in contents.values()),
    )


def _refuse_unplaced_sensors(context: StepContext, unknown_ids: Sequence[str]) -> None:
    unplaced = context.upstream["sensors"].facts.get("unplaced", {})
    if in_use := match_ids(unknown_ids, unplaced):
        raise PipelineError(
            f"{unplaced[min(in_use.values())]}. {context.month.key} has rows for it, so mend that line."
        )


def _advice(context: StepContext, unknown_ids: Sequence[str]) -> dict[str, str]:
    settings = context.settings
    table = next((section.path for section in (settings.sensors, settings.zones) if section and section.path), None)
    named = f": {some_of(unknown_ids)}" if unknown_ids else "; check that the right columns are mapped"
    return {
        "unknown_sensor": f", which are not in {table}{named}" if table else f", which have no coordinates{named}",
        "no_station": "" if settings.zones else " (with [zones], those that have coordinates are kept)",
        "outside_zones": " (check that the zones cover the city, and that lat and lon are not swapped)",
    }


def check_losses(context: StepContext, came_in: str, large_losses: Sequence[str]) -> None:
    stated = f"Of {context.month.key}'s {came_in}, many are left out: {'; '.join(large_losses)}."
    context.check(FEW_ROWS_LOST, not large_losses, stated if large_losses else f"No large loss among {came_in}.")


def record(context: StepContext, rows_came_in: int, kept: int, dropped: Mapping[str, int]) -> None:
    stage = context.step.name
    counts = {reason: rows for reason, rows in sorted(dropped.items()) if rows}
    left_out = sum(counts.values())
    context.check(
        ROWS_ADD_UP, kept + left_out == rows_came_in, f"{kept:,} kept + {left_out:,} dropped of {rows_came_in:,}."
    )
    context.write(
        DROPPED, DROPPED.from_rows([{"stage": stage, "reason": name, "rows": rows} for name, rows in counts.items()])
    )
    context.write(ROW_COUNTS, ROW_COUNTS.from_rows([{"stage": stage, "rows_in": rows_came_in, "rows_kept": kept}]))
    context.note(rows=kept, **{f"dropped_{reason}": rows for reason, rows in counts.items()})
