"""How far to trust the month: whether its patterns recur, what was left out, and what is withheld."""

from typing import Any

import polars as pl

from odpipeline.reporting.disclosure import rounding_step
from odpipeline.reporting.grids import Cell, figures, grid
from odpipeline.reporting.phrases import MINUS, amount, listed, percent
from odpipeline.reporting.results import Results
from odpipeline.warehouse.tables.mobility import REASONS, Reason


def quality_section(results: Results) -> dict[str, Any]:
    levels = {"pairs": "Flows over the whole day", "pair periods": "Flows by time of day (from rounded counts)"}
    return {
        "recurrence": [row["explanation"] for row in results.recurrence.values()],
        "funnel": grid(["", *figures("Number", "Share")], _funnel(results), "narrow"),
        "threshold": results.threshold,
        "rounding": rounding_step(results.min_devices) if results.min_devices > 1 else 0,
        "withheld": grid(
            ["", *figures("Flows shown", "Trips withheld", "Share of all trips")],
            (
                [levels[level], amount(row["published"]), amount(row["withheld_trips"]), percent(row["withheld_share"])]
                for level, row in results.suppression.items()
            ),
            "narrow",
        ),
    }


def loss_sentence(results: Results, stage: str) -> str:
    """Routine losses, such as repeats of a row that was kept, take no trip away."""
    came_in = results.row_counts.filter(stage=stage)["rows_in"][0]
    losses = [(reason, rows) for reason, rows in _losses(results, stage) if reason.kind != "routine"]
    share = percent(sum(rows for _, rows in losses) / came_in)
    causes = listed([f"{amount(rows)} {reason.words}" for reason, rows in losses])
    return f"{share} of the {amount(came_in)} {_input_of(results, stage)} are left out of every figure: {causes}."


def _losses(results: Results, stage: str) -> list[tuple[Reason, int]]:
    dropped = results.dropped.filter(stage=stage).sort(-pl.col("rows"), "reason").select("reason", "rows")
    return [(REASONS[reason], rows) for reason, rows in dropped.iter_rows()]


def _input_of(results: Results, stage: str) -> str:
    if stage == "detections":
        return "rows read"
    return "moves between sensors" if results.source_kind == "detections" else "records"


def _funnel(results: Results) -> list[list[Cell]]:
    """Each line in bold is the one before it, less the lines between. Only counts then hold several trips each."""
    counts = results.row_counts.rows_by_key("stage", named=True, unique=True)

    def lines(label: str, size: float, *losses: tuple[str, float]) -> list[list[Cell]]:
        less = [[Cell(why), Cell(MINUS + amount(lost)), Cell(percent(lost / size))] for why, lost in losses if lost]
        return [[Cell(label, look="strong"), Cell(amount(size), look="strong"), Cell()], *less]

    def of_stage(stage: str) -> list[list[Cell]]:
        losses = [(f"Those that {reason.words}", rows) for reason, rows in _losses(results, stage)]
        return lines(_input_of(results, stage).capitalize(), counts[stage]["rows_in"], *losses)

    funnel, stored = of_stage("detections"), counts["detections"]["rows_kept"]
    if results.source_kind == "detections":
        funnel += lines("Sightings", stored, ("Those that start no move", stored - counts["transitions"]["rows_in"]))
    # With nothing left out so far, the second stage's first line would repeat the one above.
    funnel += of_stage("transitions")[len(funnel) == 1 :]
    if results.source_kind == "counts":
        funnel += lines("Records used, each a count of trips", counts["transitions"]["rows_kept"])
    return funnel + lines("Trips", results.trips)
