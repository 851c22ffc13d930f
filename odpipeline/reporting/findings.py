"""The month in a few plain sentences."""

from typing import NamedTuple

import polars as pl

from odpipeline.reporting.flows import pair_totals
from odpipeline.reporting.results import DROP_REASONS, Results, counted, month_name, percent

_NOTABLE_LOSS = 0.05
_VERDICTS = {"stable": "holds up", "fragile": "depends on the random seed", "chance": "could be chance"}


class Finding(NamedTuple):
    section: str
    headline: str
    detail: str


def findings(results: Results) -> list[Finding]:
    each = (_flows, _families, _excluded, _decisions, _changes, _losses, _silence, _privacy)
    return [finding for write in each if (finding := write(results))]


def _flows(results: Results) -> Finding | None:
    totals = pair_totals(results.flows)
    if totals.is_empty():
        return Finding("map", "No flow is busy enough to publish.", f"A flow needs at least {results.threshold}.")
    origin, destination, trips = results.named(totals.sort("trips", descending=True, maintain_order=True).head(1)).row(
        0
    )
    busiest = totals["trips"].top_k(10)
    detail = f"It carried {counted(trips, 'trip')}."
    if len(busiest) == 10:
        detail += f" The ten busiest published flows carry {percent(int(busiest.sum()) / results.trips)} of all trips."
    return Finding("map", f"The busiest flow runs from {origin} to {destination}.", detail)


def _families(results: Results) -> Finding | None:
    if results.families.is_empty():
        return None
    largest, clusters = results.families.row(0, named=True), results.suppression["clusters"]
    return Finding(
        "families",
        f"Recurring patterns fall into {counted(results.families.height, 'family', 'families')}.",
        f"They group {counted(clusters['published'] + clusters['withheld'], 'cluster')}. "
        f"The largest is “{largest['name']}”, with {percent(largest['trips'] / results.trips)} of all trips.",
    )


def _excluded(results: Results) -> Finding:
    cells, trips = (results.mask[f"excluded_share_of_{name}"] for name in ("cells", "trips"))
    detail = f"The other {percent(trips)}, in {percent(cells)} of the cells, are on days too unusual to be clustered."
    if trips > cells + 0.02:
        detail += " Those are mostly the busier pairs, so the families under-represent them. The flows include them."
    if not cells:
        detail = "No cell was too unusual to be clustered."
    return Finding("excluded", f"The families cover {percent(1 - trips)} of the trips.", detail)


def _decisions(results: Results) -> Finding | None:
    tested = results.decisions.filter(~pl.col("outcome").is_in(["baseline", "skipped"]))
    skipped = results.decisions.filter(outcome="skipped")["candidate"].to_list()
    accepted = tested.filter(outcome="accepted").select("candidate", "verdict").rows()
    if tested.is_empty():
        headline, sentences = "No variable was tested.", ["The clusters rest on the shape of each pair's day alone."]
    elif accepted:
        were = "was" if len(accepted) == 1 else "were"
        headline = f"{len(accepted)} of {counted(tested.height, 'variable')} tested {were} accepted into the clusters."
        judged = [f"{name.replace('_', ' ')} ({_VERDICTS.get(verdict, 'no evidence')})" for name, verdict in accepted]
        sentences = [f"Accepted: {', '.join(judged)}."]
    else:
        headline = f"No variable was accepted, of {tested.height} tested."
        sentences = ["The clusters rest on the shape of each pair's day alone."]
    if skipped:
        sentences.append(f"Skipped for lack of data: {', '.join(skipped).replace('_', ' ')}.")
    return Finding("decisions", headline, " ".join(sentences))


def _changes(results: Results) -> Finding | None:
    if isinstance(changes := results.changes, str):
        return None
    persist, appear, vanish = (changes.families.filter(change=to).height for to in ("persists", "appears", "vanishes"))
    detail = f"Of the families, {persist} carried over, {appear} appeared and {vanish} vanished."
    was, now = (pl.col(name).eq_missing("accepted") for name in ("previous_outcome", "outcome"))
    for words, turned in (("Newly accepted", now & ~was), ("No longer accepted", was & ~now)):
        if names := ", ".join(changes.decisions.filter(turned)["candidate"]):
            detail += f" {words}: {names.replace('_', ' ')}."
    for flow in results.named(changes.flows.filter(pl.col("change") != 0).head(1)).iter_rows(named=True):
        detail += " The flow that changed most is {origin} to {destination}, ".format_map(flow)
        detail += "from {previous_trips:,} to {trips:,} trips.".format_map(flow)
    growth = results.trips / changes.previous_trips - 1
    than = f"{percent(abs(growth))} {'more' if growth > 0 else 'fewer'} trips than"
    compared = than if abs(growth) >= 0.005 else "about as many trips as"
    headline = f"There were {compared} in {month_name(changes.previous_month)}."
    return Finding("changes", headline, detail)


def _losses(results: Results) -> Finding | None:
    """A repeat is no loss: its twin was kept."""
    losses = results.dropped.filter(pl.col("reason") != "repeated").join(results.row_counts, on="stage")
    notable = losses.select("stage", "reason", share=pl.col("rows") / pl.col("rows_in"))
    notable = notable.filter(pl.col("share") >= _NOTABLE_LOSS).sort(-pl.col("share"), "reason")
    of = {"detections": "raw rows", "transitions": "moves" if results.has_devices else "trip records"}
    sentences = [
        f"{DROP_REASONS.get(reason, reason)}: {percent(share)} of {of[stage]}."
        for stage, reason, share in notable.rows()
    ]
    return Finding("funnel", "Part of the data could not be used.", " ".join(sentences)) if sentences else None


def _silence(results: Results) -> Finding | None:
    silent = results.silent_days
    if silent.is_empty():
        return None
    return Finding(
        "funnel",
        f"{counted(silent['sensor'].n_unique(), 'sensor')} went silent.",
        f"On {counted(silent.height, 'sensor-day')} a usually busy sensor recorded nothing, so its flows may be low.",
    )


def _privacy(results: Results) -> Finding:
    withheld = results.suppression["pairs"]["withheld_trips"]
    return Finding(
        "privacy",
        f"Flows with {percent(withheld / results.trips)} of the trips are withheld for privacy."
        if withheld
        else "No pair's total had to be withheld for privacy.",
        f"No flow, cell or profile here comes from fewer than {results.threshold}.",
    )
