"""How trips vary with each variable, beside what the clustering decided about it."""

from typing import Any

import polars as pl

from odpipeline.reporting.charts import Interval, intervals
from odpipeline.reporting.grids import Cell, Heading, Tag, grid
from odpipeline.reporting.phrases import counted, more_or_fewer, period_name, signed_percent, spaced
from odpipeline.reporting.results import Results

type Row = dict[str, Any]

IS_CLEAR = pl.col("low_pct") * pl.col("high_pct") > 0
CHART_HEADING = Heading("Change in trips, and its interval", "picture")
_OUTCOMES = {
    "baseline": "Baseline",
    "accepted": "Accepted",
    "rejected_stage1": "Rejected at stage 1",
    "rejected_stage2": "Rejected at stage 2",
    "skipped": "Skipped",
    None: "Not a candidate",
}
# Our own columns: what they measure, their unit for readers, and its size in stored units.
_OWN_COLUMNS = {
    "route_distance_m": ("by route", "km", 1000),
    "straight_distance_m": ("in a straight line", "km", 1000),
    "duration_s": ("of travel time", "min", 60),
}


def effects_section(results: Results) -> dict[str, Any]:
    decisions = results.method.decisions.select("candidate", "outcome", "verdict")
    effects = results.effects.join(decisions, on="candidate", how="left", maintain_order="left")
    measured = effects.drop_nulls("change_pct").sort(
        ~pl.col("candidate").is_in(results.own_variables), maintain_order=True
    )
    reasons = effects.filter(pl.col("change_pct").is_null())
    return {
        "measured": grid(
            ["Variable", "What goes with it", CHART_HEADING, "In the clustering"],
            (
                [spaced(row["candidate"]), Cell(effect_sentence(row), basis(row)), Cell(interval=drawn), decision(row)]
                for row, drawn in with_intervals(measured)
            ),
            "wide",
        ),
        "unmeasured": grid(
            ["Variable", "Why there is no number", "In the clustering"],
            (
                [Cell(spaced(row["candidate"]), row["feature"] or ""), row["reason"], decision(row)]
                for row in reasons.iter_rows(named=True)
            ),
            "wide",
        ),
    }


def with_intervals(effects: pl.DataFrame) -> list[tuple[Row, Interval]]:
    drawn = intervals(effects.select("low_pct", "change_pct", "high_pct").rows())
    return list(zip(effects.to_dicts(), drawn, strict=True))


def effect_sentence(effect: Row) -> str:
    step, other = _step(effect)
    interval = f"95% interval {signed_percent(effect['low_pct'])} to {signed_percent(effect['high_pct'])}"
    if effect["low_pct"] * effect["high_pct"] > 0:
        change = f"{more_or_fewer(effect['change_pct'])} trips"
        return (
            f"{step} had {change} than {other} ({interval})." if other else f"{step} went with {change} ({interval})."
        )
    unclear = f"did not clearly differ from {other}" if other else "went with no clear change in trips"
    return f"{step} {unclear} ({interval})."


def _step(effect: Row) -> tuple[str, str]:
    """What the effect is of, and for a category or a 0/1 column what it is compared with."""
    feature, per = effect["feature"], effect["per"]
    if effect["against"] is not None and "=" not in feature:
        rows = "hours" if effect["resampled"] == "days" else "flows"
        return f"{rows.capitalize()} with “{feature}”", f"{rows} without"
    if effect["against"] is not None:
        this, other = feature.partition("=")[2], effect["against"]
        match effect["candidate"]:
            case "day_period":
                return f"Per hour, {period_name(this)}", period_name(other)
            case "day_type":
                return f"A {this}".replace("weekend", "weekend day"), f"a {other}".replace("weekend", "weekend day")
        return f"“{this}”", f"“{other}”"
    if feature in _OWN_COLUMNS:
        measure, unit, size = _OWN_COLUMNS[feature]
        return f"Each extra {per / size:,.3g} {unit} {measure}", ""
    return f"A rise of {per:,g} in “{feature}”", ""


def basis(effect: Row) -> str:
    units = counted(effect["units"], "day" if effect["resampled"] == "days" else "place")
    return f"Comparing {effect['compared']}, over {units}."


def decision(row: Row, prefix: str = "") -> Cell:
    outcome, verdict = row[f"{prefix}outcome"], row[f"{prefix}verdict"]
    tags = [Tag(_OUTCOMES[outcome], "good" if outcome == "accepted" else "")]
    return Cell(tags=[*tags, Tag(verdict, "" if verdict == "stable" else "warn")] if verdict else tags)
