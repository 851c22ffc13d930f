"""The report's key charts as pictures, for the Dagster UI, which runs no scripts."""

import base64
import io
import math

import numpy as np
import polars as pl
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from odpipeline.reporting.cell_facts import ENDS, sensor_numbers
from odpipeline.reporting.flows import pair_totals
from odpipeline.reporting.results import Results

_BLUE, _ORANGE, _PALE_ORANGE, _GREY = "#1f5f8b", "#c8601a", "#efbf98", "#8a939b"
_FLOWS_DRAWN = 150


def chart_previews(results: Results) -> dict[str, str]:
    figures = {"decisions_chart": _decisions(results.decisions.drop_nulls("entropy"))}
    if results.exclusion.height:
        figures["excluded_chart"] = _excluded(results.exclusion)
    if results.flows.height and results.sensors["lat"].count():
        figures["flow_map"] = _map(results)
    return {name: _as_markdown(name, figure) for name, figure in figures.items()}


def _decisions(decisions: pl.DataFrame) -> Figure:
    figure = Figure((8, 1 + 0.3 * decisions.height))
    panels = figure.subplots(1, 2, gridspec_kw={"left": 0.38, "right": 0.97, "top": 0.82, "bottom": 0.18})
    words = pl.concat_str("outcome", "verdict", separator=", ", ignore_nulls=True).str.replace("_", " ")
    labels = decisions.select(
        pl.when(pl.col("position") > 0).then(pl.format("{}: {}", "candidate", words)).otherwise("candidate")
    ).to_series()
    rows, colours = -np.arange(decisions.height), np.where(decisions["epoch"].is_null(), _GREY, _BLUE)
    for axes, name in zip(panels, ("entropy", "diversity"), strict=True):
        axes.scatter(decisions[f"reference_{name}"].to_numpy(), rows, marker="|", s=120, color="black", zorder=3)
        axes.scatter(decisions[name].to_numpy(), rows, c=colours)
        axes.set(title=f"{name} ( | to exceed)", yticks=[], ylim=(rows[-1] - 0.5, 0.5))
        axes.locator_params("x", nbins=3)
        axes.ticklabel_format(axis="x", useOffset=False)
    panels[0].set_yticks(rows, labels)
    return figure


def _excluded(exclusion: pl.DataFrame) -> Figure:
    figure = Figure((8, 3))
    panels = figure.subplots(1, 2, gridspec_kw={"left": 0.07, "right": 0.98, "bottom": 0.22, "wspace": 0.15})
    for axes, by, title in zip(panels, ("hour", "volume"), ("by hour", "by the pair's trips that day"), strict=True):
        rows, every = exclusion.filter(by=by), 3 if by == "hour" else 1
        places = np.arange(rows.height)
        for shift, name, colour in ((0, "cells", _PALE_ORANGE), (0.4, "trips", _ORANGE)):
            axes.stairs(
                *_bars(places + shift - 0.4, 100 * rows[f"of_{name}"].to_numpy()), fill=True, color=colour, label=name
            )
        axes.set(title=f"% excluded, {title}", ylim=(0, 100), yticks=[0, 50, 100])
        axes.set_xticks(places[::every], rows["label"].gather_every(every), rotation=0 if by == "hour" else 40)
    panels[0].legend(frameon=False, ncols=2, loc="upper left")
    return figure


def _bars(starts: np.ndarray, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bars as one outline, which draws many times quicker than a patch for each."""
    return np.column_stack([heights, 0 * heights]).ravel(), np.r_[
        np.column_stack([starts, starts + 0.4]).ravel(), len(starts)
    ]


def _map(results: Results) -> Figure:
    places = results.sensors.select("lon", "lat").to_numpy()
    flows = pair_totals(results.flows).sort("trips", maintain_order=True).tail(_FLOWS_DRAWN)
    ends, trips = flows.select(sensor_numbers(results.sensors)).select(ENDS).to_numpy(), flows["trips"].to_numpy()
    figure = Figure((6, 5))
    axes = figure.add_axes((0.02, 0.02, 0.96, 0.9))
    axes.add_collection(
        LineCollection(list(places[ends]), linewidths=0.3 + 6 * trips / trips.max(), color=_BLUE, alpha=0.4)
    )
    axes.scatter(places[:, 0], places[:, 1], s=9, color="black", zorder=3)
    axes.set_aspect(1 / math.cos(math.radians(np.nanmedian(places[:, 1]))))
    axes.set_title(f"The {flows.height} busiest published flows")
    axes.set_axis_off()
    return figure


def _as_markdown(name: str, figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=90)
    return f"![{name.replace('_', ' ')}](data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()})"
