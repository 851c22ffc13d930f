"""What the Dagster UI shows of an epoch: its figures beside the bars they had to clear, and its largest clusters."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.markdown import markdown_table
from odpipeline.warehouse.manifest import Manifest
from odpipeline.warehouse.store import MonthStore
from odpipeline.warehouse.tables.enrichment import EPOCH_LABELS
from odpipeline.warehouse.tables.mobility import OD_TENSOR, SENSORS

_CLUSTERS_SHOWN = 10


def epoch_previews(
    workspace: Workspace, store: MonthStore, manifests: Mapping[str, Manifest], name: str
) -> dict[str, str]:
    """Markdown by title. It is empty for a step that labelled no cells."""
    epoch = manifests[name]
    if not epoch.rows(EPOCH_LABELS.name):
        return {}
    rule = (
        {"against_thresholds": markdown_table(_against_thresholds(epoch.facts))} if "reference" in epoch.facts else {}
    )
    clusters = _largest_clusters(
        store.scan(epoch, EPOCH_LABELS),
        store.scan(manifests["od_tensor"], OD_TENSOR),
        store.scan(manifests["sensors"], SENSORS).collect(),
        workspace.settings.privacy.min_devices,
    )
    return rule | {"largest_clusters": markdown_table(clusters)}


def _against_thresholds(facts: Mapping[str, Any]) -> pl.DataFrame:
    rows = []
    for stage, label, test in ((1, "entropy", "above"), (1, "diversity", "above"), (2, "NMI", "at least")):
        value, bar = facts.get(label.lower()), facts.get(f"reference_{label.lower()}")
        shown = "not computed, since stage 1 failed" if value is None else f"{value:.6f}"
        needed = "none yet, the first NMI sets it" if bar is None else f"{test} {bar:.6f}"
        rows.append((stage, label, shown, needed))
    return pl.DataFrame(rows, schema=["stage", "indicator", "value", "threshold"], orient="row")


def _largest_clusters(labels: pl.LazyFrame, tensor: pl.LazyFrame, sensors: pl.DataFrame, least: int) -> pl.DataFrame:
    """A pair is named only if it has as many trips in the cluster as the privacy threshold asks."""
    sizes = labels.group_by("label").len("cells").top_k(_CLUSTERS_SHOWN, by=["cells", "label"])
    names = {end: pl.col(end).replace(sensors["sensor"], sensors["name"]) for end in ("origin", "destination")}
    busiest = (
        labels.join(sizes, on="label")
        .join(tensor.select("cell_id", *names, "trips"), on="cell_id")
        .group_by("label", *names)
        .agg(pl.col("trips").sum())
        .filter(pl.col("trips") >= least)
        .sort("trips", *names, descending=True)
        .unique("label", keep="first")
        .select("label", busiest_pair=pl.format("{} → {}", *names.values()))
    )
    largest = sizes.join(busiest, on="label", how="left").sort("cells", "label", descending=True)
    return largest.rename({"label": "cluster"}).collect()
