"""What changed since last month. Months are compared by their trips per day with data."""

from typing import Any

from odpipeline.reporting.grids import figures, grid
from odpipeline.reporting.phrases import amount, month_name, more_or_fewer, roughly, signed, signed_percent, spaced
from odpipeline.reporting.results import Results
from odpipeline.reporting.sections.effects import decision

_FLOWS_LISTED = 10


def changes_section(results: Results) -> dict[str, Any]:
    summary, families, flows, decisions = results.changes
    before, now = month_name(summary["previous_month"]), month_name(results.month)
    return {
        "previous": before,
        "not_compared": summary["not_compared"],
        "lead": " ".join(filter(None, [volume_change(results), _largest_flow_change(results)])),
        "days": f"{before} has {summary['previous_days']} days with data, and {now} has {summary['days']}.",
        "flows": grid(
            ["Flow", *figures(before, now, "Change a day")],
            (
                [
                    results.subject(flow),
                    *_sides(results, flow, is_leader=not number),
                    ("at least " if flow["change"] is None else "") + signed(flow["change_per_day"]),
                ]
                for number, flow in enumerate(flows.head(_FLOWS_LISTED).iter_rows(named=True))
            ),
            "wide",
        ),
        "families": grid(
            ["Family", *figures(before, now, "Change a day")],
            (
                [
                    row["name"] or row["previous_name"] or "Withheld",
                    "new" if row["change"] == "appears" else amount(row["previous_trips"]),
                    "gone" if row["change"] == "vanishes" else amount(row["trips"]),
                    signed_percent(row["change_pct"]),
                ]
                for row in families.iter_rows(named=True)
            ),
            "wide",
        ),
        "decisions": grid(
            ["Variable", before, now],
            ([spaced(row["candidate"]), decision(row, "previous_"), decision(row)] for row in decisions.to_dicts()),
            "narrow",
        ),
    }


def volume_change(results: Results) -> str:
    summary = results.changes.summary
    if summary["not_compared"]:
        return ""
    now, before = roughly(summary["trips_per_day"]), roughly(summary["previous_trips_per_day"])
    change = f"{more_or_fewer(summary['change_pct'])} than" if abs(summary["change_pct"]) >= 1 else "much the same as"
    return f"There were about {now} trips a day, {change} in {month_name(summary['previous_month'])} ({before})."


def _largest_flow_change(results: Results) -> str:
    for flow in results.changes.flows.head(1).iter_rows(named=True):
        if flow["change_per_day"]:
            before, now = _sides(results, flow, is_leader=True)
            return f"The flow that changed most was {results.route(flow)}: from {before} to {now}."
    return ""


def _sides(results: Results, flow: dict[str, Any], *, is_leader: bool) -> list[str]:
    """A withheld count may be cover for another, so only the leader's can be said to be under the threshold."""
    is_small = is_leader and results.changes.summary["leader_under_threshold"]
    counts = (flow["previous_trips"], flow["trips"])
    return [results.too_few if count is None and is_small else amount(count) for count in counts]
