"""The audit trail of the clustering: what was excluded, each decision and its evidence, the costs and the settings."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from odpipeline.reporting.grids import Cell, Grid, figures, grid, technical_grid
from odpipeline.reporting.phrases import amount, counted, percent, spaced
from odpipeline.reporting.results import Results
from odpipeline.reporting.sections.effects import decision

MOST_CLUSTERS = 10_000
_ORIGINS_LISTED = 24
_GROUPS = {"hour": "Hour", "origin": "Origin, most excluded first", "volume": "The flow's trips that day"}
_BARS = {"entropy": "needs >", "diversity": "needs >", "nmi": "needs ≥"}


def method_section(results: Results) -> dict[str, Any]:
    method, mask = results.method, results.method.mask
    listed = min(method.clusters.height, MOST_CLUSTERS)
    return {
        "discovery": _discovery(results),
        "exclusion": _exclusion(method.exclusion) if 0 < mask["retained_cells"] < results.cells else [],
        "warning": mask.get("no_clusters") or results.doubt("clusters"),
        "configurations": technical_grid(method.discovery) if method.discovery.height > 1 else None,
        "decisions": _decisions(method.decisions),
        "changed": grid(
            ["Variable", "Last month", "This month"],
            (
                [spaced(row["candidate"]), decision(row, "previous_"), decision(row)]
                for row in results.changes.decisions.iter_rows(named=True)
            ),
            "narrow",
        ),
        "clusters": counted(listed, "cluster") if listed else "",
        "handoff": technical_grid(method.handoff),
        "costs": technical_grid(method.costs),
        "studies": [
            {"name": name.replace("_", ": ", 1).capitalize(), "summary": summary, "table": technical_grid(table)}
            for name, summary, table in method.studies
        ],
        "settings": {key: setting_text(value) for key, value in results.settings.items()},
    }


def _discovery(results: Results) -> str:
    mask = results.method.mask
    found = f"HDBSCAN found {counted(mask['k'], 'cluster')} among {counted(results.cells, 'cell')}"
    if mask["retained_cells"] == results.cells:
        return f"{found}, and excluded none."
    cells, trips = (percent(mask[f"excluded_share_of_{name}"]) for name in ("cells", "trips"))
    return (
        f"{found}. It retained {amount(mask['retained_cells'])} and excluded {cells}, which hold {trips} of the trips."
    )


def _exclusion(shares: pl.DataFrame) -> list[Grid]:
    """A grouping of which every share is withheld is left out."""
    grids = []
    for by, heading in _GROUPS.items():
        rows = shares.filter(by=by).select("label", "of_cells", "of_trips")
        if rows["of_trips"].count():
            rows = rows.head(_ORIGINS_LISTED) if by == "origin" else rows
            cells = ([label, percent(of_cells), percent(of_trips)] for label, of_cells, of_trips in rows.iter_rows())
            grids.append(grid([heading, *figures("Of cells", "Of trips")], cells))
    return list(filter(None, grids))


def _decisions(decisions: pl.DataFrame) -> Grid | None:
    decimals = {name: _decimals(decisions, name) for name in _BARS}

    def indicator(row: dict[str, Any], name: str) -> Cell:
        value, bar, places = row[name], row[f"reference_{name}"], decimals[name]
        if value is None:
            return Cell()
        return Cell(f"{value:.{places}f}", "" if bar is None else f"{_BARS[name]} {bar:.{places}f}")

    def position(row: dict[str, Any]) -> str:
        epoch = "" if row["epoch"] is None else f"epoch {row['epoch']}"
        return ", ".join(filter(None, [epoch, row["reference"] and f"against {spaced(row['reference'])}"]))

    def evidence(row: dict[str, Any]) -> Cell:
        if not row["seeds"]:
            return Cell(note=row["reason"])
        return Cell(
            f"Accepted under {row['seeds_accepting']} of {row['seeds']} seeds",
            f"{percent(row['explained_variance'])} of its variance explained, p = {row['p_value']:.3f}",
        )

    return grid(
        ["Variable", "Outcome and verdict", *figures("Entropy", "Diversity", "NMI"), "Evidence"],
        (
            [
                Cell(spaced(row["candidate"]), position(row)),
                decision(row),
                *(indicator(row, n) for n in _BARS),
                evidence(row),
            ]
            for row in decisions.iter_rows(named=True)
        ),
    )


def _decimals(decisions: pl.DataFrame, indicator: str) -> int:
    """Enough to tell each value from its threshold. With thousands of clusters, diversity is 0.9999 and more."""
    pairs = decisions.select(indicator, f"reference_{indicator}").drop_nulls().rows()
    return next((n for n in range(3, 10) if all(a == b or f"{a:.{n}f}" != f"{b:.{n}f}" for a, b in pairs)), 10)


def setting_text(value: object) -> str:
    match value:
        case Mapping():
            return "; ".join(f"{key} = {setting_text(inner)}" for key, inner in value.items())
        case list() | tuple():
            return ", ".join(map(setting_text, value))
    return str(value)
