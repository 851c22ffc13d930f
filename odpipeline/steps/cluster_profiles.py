"""The step that describes the clusters of the last accepted epoch, for the audit trail."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Step
from odpipeline.reporting import clusters
from odpipeline.reporting.flows import has_pair
from odpipeline.reporting.travel import Travel, place_ids
from odpipeline.settings.model import Settings
from odpipeline.spacetime.geography import distance_m
from odpipeline.steps.decision_record import DECISIONS
from odpipeline.steps.epochs import chain_of, epoch_name
from odpipeline.steps.shared.stored_travel import FLOWS, PROFILES, TRAVEL_STEPS, flows_in, read_travel
from odpipeline.warehouse.tables.enrichment import DECISION_RECORD, EPOCH_LABELS
from odpipeline.warehouse.tables.mobility import ENDS, OD_TENSOR, ROUTES, SENSORS
from odpipeline.warehouse.tables.patterns import PAIR_FAMILIES
from odpipeline.warehouse.tables.profiles import CLUSTER_PROFILES, EXCLUSION_SHARES, fitted

_LEAST_ROUTED_SHARE = 0.95


def profiles_step(settings: Settings) -> Step:
    chain = [epoch_name(name) for name in chain_of(settings)]
    return Step(
        PROFILES,
        "results",
        "The clusters of the last accepted epoch, and the share of the cells that HDBSCAN excluded.",
        _profiles,
        [CLUSTER_PROFILES, EXCLUSION_SHARES],
        reads=[*TRAVEL_STEPS, *(["routes"] if settings.routes else []), "usual_days", FLOWS, *chain, DECISIONS],
        settings=["timezone", "privacy"],
        column_sources={
            "cluster": [f"{step}.label" for step in chain],
            "trips": ["od_tensor.trips"],
            "devices": ["transitions.device"],
            "duration_s": ["od_tensor.duration_s"],
            "origins": ["od_tensor.origin", "sensors.name"],
            "destinations": ["od_tensor.destination", "sensors.name"],
            "rhythm": ["od_tensor.slot_start", "od_tensor.trips"],
        },
        revision=3,
    )


def _profiles(context: StepContext) -> None:
    upstream, min_devices = context.upstream, context.settings.privacy.min_devices
    epochs = upstream[DECISIONS].read(DECISION_RECORD).drop_nulls("epoch")["candidate"]
    context.note(min_devices=min_devices, clusters=0)
    if epochs.is_empty():
        return
    travel, names = read_travel(upstream, min_devices), upstream["sensors"].read(SENSORS)["name"]
    cell_id, label = upstream[epoch_name(epochs[-1])].read(EPOCH_LABELS, "cell_id", "label")
    cluster = np.full(travel.cells.height, -1, dtype=np.int32)
    cluster[cell_id] = label
    traits = upstream["od_tensor"].scan(OD_TENSOR).select("duration_s", pair_day_trips="trips_00_24").collect()

    with ThreadPoolExecutor(1) as beside:
        volume = traits["pair_day_trips"].to_numpy()
        excluded = beside.submit(clusters.exclusion_shares, travel, cluster < 0, volume, names)
        rows = clusters.profiles(travel, cluster, _pairs(context, travel), traits, names)
    context.write(fitted(CLUSTER_PROFILES, rows), rows)
    context.write(EXCLUSION_SHARES, excluded.result())
    context.note(last_accepted=epochs[-1], clusters=rows.height)


def _pairs(context: StepContext, travel: Travel) -> pl.DataFrame:
    """The pairs, with their family and distance, and whether they are published."""
    upstream, pairs = context.upstream, travel.pairs.rows
    named, sensors = pairs.select(place_ids(travel.places)), upstream["sensors"].read(SENSORS)

    def looked_up(rows: pl.DataFrame, column: str) -> pl.Series:
        return named.join(rows, on=ENDS, how="left", maintain_order="left")[column]

    start, end = (sensors[pairs[side]] for side in ENDS)
    distances = pl.Series(distance_m(start["lat"], start["lon"], end["lat"], end["lon"]), nan_to_null=True)
    context.note(distances="in a straight line")
    if "routes" in upstream:
        routed = looked_up(upstream["routes"].read(ROUTES), "distance_m")
        if pairs["cells"].filter(routed.is_not_null()).sum() >= _LEAST_ROUTED_SHARE * travel.cells.height:
            distances = routed
            context.note(distances="by route")
    return pairs.with_columns(
        family=looked_up(upstream["usual_days"].read(PAIR_FAMILIES, *ENDS, "family"), "family"),
        distance_m=distances,
        published=has_pair(named, flows_in(upstream[FLOWS]).unique(ENDS)),
    )
