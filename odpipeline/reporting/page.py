"""Renders the report: one HTML file that holds its own styles, scripts and data."""

import base64
import gzip
import json
from calendar import monthrange
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import polars as pl

from odpipeline.reporting.cell_facts import sensor_numbers
from odpipeline.reporting.findings import findings
from odpipeline.reporting.results import DROP_REASONS, Results, counted, month_name, percent

# These limits keep the file under 10 MB, whatever the size of the month.
_MOST_FLOWS_IN_A_VIEW = 1000
_MOST_CLUSTERS = 20_000
_MOST_SILENT_SENSORS = 40
_SCRIPTS = ("common.js", "charts.js", "map.js", "clusters.js", "start.js")
_HEADINGS = {
    "k": "K",
    "k_occupied": "K occupied",
    "ari": "ARI",
    "nmi": "NMI",
    "davies_bouldin": "Davies-Bouldin",
    "calinski_harabasz": "Calinski-Harabasz",
    "peak_memory_mb": "Peak memory, MB",
}


class Stage(NamedTuple):
    label: str
    size: int
    losses: list[tuple[str, int]]


def render(results: Results) -> str:
    scripts = [_text("plotly", "package_data/plotly.min.js"), "".join(_own(name) for name in _SCRIPTS)]
    silent = results.silent_days.group_by("sensor").agg(pl.col("day").dt.day()).join(results.sensors, on="sensor")
    return _template().render(
        r=results,
        findings=findings(results),
        funnel=_funnel(results),
        silent=silent.sort(-pl.col("day").list.len().cast(pl.Int64), "sensor").head(_MOST_SILENT_SENSORS).to_dicts(),
        days=monthrange(*map(int, results.month.split("-")))[1],
        decimals={name: _decimals(results.decisions, name) for name in ("entropy", "diversity", "nmi")},
        most_clusters=_MOST_CLUSTERS,
        style=_own("report.css"),
        scripts=scripts,
        data=_packed(_script_data(results)),
    )


def _funnel(results: Results) -> list[Stage]:
    (raw, stored), (moves, _) = (
        results.row_counts.filter(stage=stage).select("rows_in", "rows_kept").row(0)
        for stage in ("detections", "transitions")
    )

    def losses(stage: str) -> list[tuple[str, int]]:
        rows = results.dropped.filter(stage=stage).sort(-pl.col("rows"), "reason").select("reason", "rows")
        return [(DROP_REASONS.get(reason, reason), count) for reason, count in rows.iter_rows()]

    retained, judged = results.mask["retained_cells"], [Stage("Trip records", stored, losses("transitions"))]
    if results.has_devices:
        judged = [
            Stage(
                "Sightings", stored, [("Not followed by a sighting of that device at another sensor", stored - moves)]
            ),
            Stage("Moves between sensors", moves, losses("transitions")),
        ]
    return [
        Stage("Raw rows", raw, losses("detections")),
        *judged,
        Stage(
            "Trips",
            results.trips,
            [("Counted with another trip of the same cell (not lost)", results.trips - results.cells)],
        ),
        Stage("Cells", results.cells, [("Excluded from clustering as unusual", results.cells - retained)]),
        Stage("Retained cells", retained, []),
    ]


def _decimals(decisions: pl.DataFrame, indicator: str) -> int:
    """Enough to tell each value from its threshold. With thousands of clusters, diversity is 0.9999 and more."""
    pairs = decisions.select(indicator, f"reference_{indicator}").drop_nulls().rows()
    return next((n for n in range(3, 10) if all(a == b or f"{a:.{n}f}" != f"{b:.{n}f}" for a, b in pairs)), 10)


def _script_data(results: Results) -> dict[str, Any]:
    in_a_shown_family = pl.col("family").is_in([0, *results.families["family"]]).fill_null(True)
    flow = ["origin", "destination", "period"]
    excluded = results.flows.filter(family=0).select(*flow, excluded="trips")
    views = (
        results.flows.filter(in_a_shown_family)
        .join(excluded, on=flow, how="left", maintain_order="left")
        .with_columns(sensor_numbers(results.sensors))
        .sort("trips", descending=True, maintain_order=True)
        .group_by(view=pl.format("{}|{}", "period", pl.col("family").cast(pl.String).fill_null("all")))
        .agg(
            count=pl.len(),
            flows=pl.concat_list("origin", "destination", "trips", "excluded").head(_MOST_FLOWS_IN_A_VIEW),
        )
    )
    clusters = results.clusters.sort(-pl.col("trips"), "cluster").head(_MOST_CLUSTERS)
    return {
        "step": results.step,
        "least": results.about(results.step),
        "sensors": results.sensors.select("name", pl.col("lat", "lon").round(5)).to_dicts(),
        "views": {view: {"count": count, "flows": flows} for view, count, flows in views.sort("view").iter_rows()},
        "origins": dict(results.families.select("family", "origins").iter_rows()),
        "decisions": results.decisions.drop_nulls("entropy").to_dicts(),
        "exclusion": results.exclusion.to_dicts(),
        "clusters": clusters.to_dict(as_series=False),
    }


def _packed(data: dict[str, Any]) -> str:
    """Compressed, and in an alphabet in which no name can end the script element."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()


def _figure(value: object) -> str:
    """Any value of a technical table."""
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3f}"
    return str(value)


def _text(package: str, name: str) -> str:
    return files(package).joinpath(name).read_text(encoding="utf-8")


def _own(name: str) -> str:
    return _text("odpipeline.reporting", f"assets/{name}")


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("odpipeline.reporting", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "figure": _figure, "month_name": month_name, "counted": counted}
    environment.filters["heading"] = lambda name: _HEADINGS.get(name, name.replace("_", " ").capitalize())
    return environment.get_template("report.html")
