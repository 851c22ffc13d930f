"""Counts every row that is left out, and fails a month that loses too many."""

from collections.abc import Mapping, Sequence

from odpipeline.engine.context import StepContext
from odpipeline.engine.raw_rows import raw_files, rows_in
from odpipeline.engine.step import Check
from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.progress import log
from odpipeline.sources.sensors import match_ids
from odpipeline.warehouse.tables.mobility import DROPPED, ROW_COUNTS, UNREADABLE_ROWS

ROWS_ADD_UP = Check("rows_add_up", "The rows kept and the rows dropped make up the rows that came in.")
_IDS_RECORDED = 200


def some_of(names: Sequence[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def screen_raw_rows(context: StepContext, unknown_rows: int, unknown_ids: Sequence[str]) -> dict[str, int]:
    """Reports the unreadable rows and those at unknown sensors, and returns their counts."""
    unplaced = context.upstream["sensors"].facts.get("unplaced", {})
    if in_use := match_ids(unknown_ids, unplaced):
        raise PipelineError(
            f"{unplaced[min(in_use.values())]}. {context.month.key} has rows for it, so mend that line."
        )
    month, files = context.month, raw_files(context.workspace, context.month)
    contents = {file.name: file.months[month.key] for file in files if month.key in file.months}
    total, unreadable = rows_in(files, month), sum(held.unreadable for held in contents.values())
    located = [
        {"file": name, "line": line, "cause": cause}
        for name, held in contents.items()
        for line, cause in held.unreadable_lines
    ]
    losses = []
    if unreadable:
        first = "{file}, line {line}: {cause}".format_map(located[0])
        losses.append(f"{unreadable:,} rows are unreadable (the first is {first})")
    if unknown_rows:
        table = context.settings.sensors.path if context.settings.sensors else "the sensor table"
        named = f": {some_of(unknown_ids)}" if unknown_ids else "; check that the right columns are mapped"
        losses.append(f"{unknown_rows:,} rows are at unknown sensors, which are not in {table}{named}")
    if unreadable + unknown_rows > context.settings.transitions.max_lost_share * total:
        raise PipelineError(f"{month.key} loses too many of its {total:,} rows: {'. '.join(losses)}.")
    for loss in losses:
        log.warning("Left out: %s.", loss)
    context.write(UNREADABLE_ROWS, UNREADABLE_ROWS.from_rows(located))
    context.note(
        raw_files=len(contents),
        raw_rows=total,
        lost_share=(unreadable + unknown_rows) / total,
        unknown_sensor_ids=list(unknown_ids[:_IDS_RECORDED]),
        rows_in_clock_change=sum(held.in_clock_change for held in contents.values()),
    )
    return {"unreadable": unreadable, "unknown_sensor": unknown_rows}


def refuse_impossible_feed(context: StepContext, moves: int, dropped: Mapping[str, int]) -> None:
    impossible = dropped.get("impossible_speed", 0) + dropped.get("shared_identifier", 0)
    lost_before = context.upstream["detections"].facts["lost_share"]
    if impossible and 1 - (1 - lost_before) * (1 - impossible / moves) > context.settings.transitions.max_lost_share:
        earlier = (
            f" Another {lost_before:.0%} of its rows are unreadable or at unknown sensors."
            if lost_before > 0.005
            else ""
        )
        raise PipelineError(
            f"{context.month.key} cannot give transitions: {impossible:,} of its {moves:,} moves between sensors "
            f"({impossible / moves:.1%}) are impossibly fast (over {context.settings.transitions.max_speed_kmh:g} km/h), "
            f"or belong to identifiers that repeatedly move so.{earlier} The identifiers in "
            f"{context.settings.source.path} are not single devices: each seems to be shared by many. If they are "
            "single devices, check the sensors' coordinates and clocks."
        )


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
