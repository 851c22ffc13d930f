"""The audit trail of the clustering: what was excluded, each decision and its evidence, the costs and the settings."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from odpipeline.reporting.grids import Cell, Grid, figures, grid, technical_grid
from odpipeline.reporting.phrases import amount, counted, percent, spaced
from odpipeline.reporting.results import Results
from odpipeline.reporting.sections.effects import decision

MOST_CLUSTERS = 10_000
_ORIGINS_LISTED = 12
_BARS = {"entropy": "needs >", "diversity": "needs >", "nmi": "needs ≥"}


def method_section(results: Results) -> dict[str, Any]:
    method, mask = results.method, results.method.mask
    origins = method.exclusion.filter(by="origin").head(_ORIGINS_LISTED)
    listed = min(method.clusters.height, MOST_CLUSTERS)
    groups = {
        "Hour": method.exclusion.filter(by="hour"),
        "Origins with most excluded": origins,
        "The pair's trips that day": method.exclusion.filter(by="volume"),
    }
    return {
        "no_clusters": mask.get("no_clusters"),
        "discovery": f"HDBSCAN found {counted(mask['k'], 'cluster')} among {counted(results.cells, 'cell')}. "
        f"It retained {amount(mask['retained_cells'])} and excluded {percent(mask['excluded_share_of_cells'])}, "
        f"which hold {percent(mask['excluded_share_of_trips'])} of the trips.",
        "exclusion": [
            grid(
                [heading, *figures("Of cells", "Of trips")],
                ([row["label"], percent(row["of_cells"]), percent(row["of_trips"])] for row in rows.to_dicts()),
            )
            for heading, rows in groups.items()
            if rows.height
        ],
        "configurations": technical_grid(method.discovery) if method.discovery.height > 1 else None,
        "decisions": _decisions(method.decisions),
        "clusters": counted(listed, "cluster") if listed else "",
        "handoff": technical_grid(method.handoff),
        "costs": technical_grid(method.costs),
        "studies": [
            {"name": name.replace("_", ": ", 1).capitalize(), "summary": summary, "table": technical_grid(table)}
            for name, summary, table in method.studies
        ],
        "settings": {key: setting_text(value) for key, value in results.settings.items()},
    }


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
