"""What changed since last month. Months are compared by their trips per day with data."""

from typing import Any

from odpipeline.reporting.grids import figures, grid
from odpipeline.reporting.phrases import amount, compared, month_name, roughly, signed, signed_percent
from odpipeline.reporting.results import Results

_FLOWS_LISTED = 10


def changes_section(results: Results) -> dict[str, Any]:
    summary, families = results.changes.summary, results.changes.families
    before, now = month_name(summary["previous_month"]), month_name(results.month)
    # Where chance decides a pair's family, a family's change is mostly that of the pairs it happened to take.
    families = families if results.has_firm_families else families.clear()
    return {
        "previous": before,
        "not_compared": summary["not_compared"],
        "lead": " ".join(filter(None, [volume_change(results), _largest_flow_change(results)])),
        "days": f"{before} has {summary['previous_days']} days with data, and {now} has {summary['days']}.",
        "flows": grid(
            ["Flow", *figures(before, now, "Change in trips a day")],
            ([results.subject(flow), *_sides(results, flow), _change(flow)] for flow in _leaders(results)),
            "wide",
        ),
        "families": grid(
            ["Family", *figures(before, now, "Change in trips a day")],
            (
                [
                    row["name"] or row["previous_name"] or "Withheld",
                    "none" if row["change"] == "appears" else amount(row["previous_trips"]),
                    "none" if row["change"] == "vanishes" else amount(row["trips"]),
                    signed_percent(row["change_pct"]),
                ]
                for row in families.iter_rows(named=True)
            ),
            "wide",
        ),
    }


def volume_change(results: Results) -> str:
    summary = results.changes.summary
    if summary["not_compared"]:
        return ""
    now, before = roughly(summary["trips_per_day"]), roughly(summary["previous_trips_per_day"])
    change = compared(summary["change_pct"])
    return f"There were about {now} trips a day, {change} in {month_name(summary['previous_month'])} ({before})."


def _leaders(results: Results) -> list[dict[str, Any]]:
    """A withheld count may be large, as cover or from few devices. Only the first row's is known to be `small`."""
    flows = results.changes.flows.head(_FLOWS_LISTED).to_dicts()
    is_small = results.changes.summary["leader_under_threshold"]
    return [flow | {"small": is_small and not number} for number, flow in enumerate(flows)]


def _largest_flow_change(results: Results) -> str:
    for number, flow in enumerate(_leaders(results)):
        if flow["change_per_day"] and (flow["small"] or flow["change"] is not None):
            which = "Of the flows shown in both months, the one" if number else "The flow"
            before, now = _sides(results, flow)
            return f"{which} that changed most was {results.route(flow)}: from {before} to {now} trips in the month."
    return ""


def _sides(results: Results, flow: dict[str, Any]) -> list[str]:
    unknown = f"under {results.min_devices:,}" if flow["small"] else "none or withheld"
    return [unknown if count is None else amount(count) for count in (flow["previous_trips"], flow["trips"])]


def _change(flow: dict[str, Any]) -> str:
    per_day = flow["change_per_day"]
    if flow["change"] is not None:
        return signed(per_day)
    return f"{'up' if per_day > 0 else 'down'} at least {signed(per_day)[1:]}" if flow["small"] else ""
