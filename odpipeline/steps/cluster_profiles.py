"""The step that describes the clusters, and decides what may be published. The report and exports add no counts."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Step
from odpipeline.enrichment.variable import Variable
from odpipeline.feedback.markdown import markdown_table
from odpipeline.mobility.structure import STRUCTURE
from odpipeline.reporting import families, flows, prototypes
from odpipeline.reporting.cell_facts import cell_facts, journeys_of, period_names, sensor_ids
from odpipeline.reporting.disclosure import Census, rounded
from odpipeline.reporting.profiles import Profiler
from odpipeline.reporting.suppression import suppression
from odpipeline.reporting.traits import traits_of
from odpipeline.settings.model import Settings
from odpipeline.steps.decision_record import DECISIONS
from odpipeline.steps.epochs import chain_of, epoch_name
from odpipeline.steps.shared import stored_variables as stored
from odpipeline.warehouse.tables import profiles as tables
from odpipeline.warehouse.tables.enrichment import DECISION_RECORD, EPOCH_LABELS
from odpipeline.warehouse.tables.mobility import CUT_COLUMNS, ROUTES, TRANSITIONS

PROFILES = "cluster_profiles"
RESULTS_GROUP = "results"


def profiles_step(settings: Settings) -> Step:
    chain = [epoch_name(name) for name in chain_of(settings)]
    labels = [f"{step}.label" for step in chain]
    routes = ["routes"] if settings.routes else []
    return Step(
        PROFILES,
        RESULTS_GROUP,
        f"{tables.CLUSTER_PROFILES.description} With them come their families, and the flows that may be published.",
        _profiles,
        [
            *(tables.CLUSTER_PROFILES, tables.CLUSTER_FAMILIES),
            *(tables.PUBLISHED_FLOWS, tables.EXCLUSION_SHARES, tables.SUPPRESSION),
        ],
        reads=["sensors", "transitions", "od_tensor", *routes, "hdbscan_mask", *chain, DECISIONS],
        settings=["timezone", "tensor.slot_minutes", "enrichment.day_period_starts", "privacy"],
        column_sources={
            "cluster": labels,
            "trips": ["od_tensor.trips"],
            "devices": ["transitions.device"],
            "duration_s": ["od_tensor.duration_s"],
            "prototype_cell_id": ["od_tensor.cell_id"],
            "origins": ["od_tensor.origin", "sensors.name"],
            "destinations": ["od_tensor.destination", "sensors.name"],
            "rhythm": ["od_tensor.slot_start", "od_tensor.trips"],
        },
        revision=2,
    )


def _profiles(context: StepContext) -> None:
    settings = context.settings
    epochs = context.upstream[DECISIONS].read(DECISION_RECORD).drop_nulls("epoch")["candidate"].to_list()
    variables = [stored.retained_structure(context)]
    variables += [stored.read_variable(context.upstream[epoch_name(name)]) for name in epochs[1:]]
    census, retained, sensors = _census(context, epochs[-1], variables)
    tree = flows.flow_tree(census)
    traits = traits_of(retained, sensors.height, [variable for variable in variables if _is_own(variable, settings)])
    profiler = Profiler(census, retained, traits, sensors, tree, settings.timezone)
    by_family = census.split(census.month, "family")
    periods = period_names(settings.enrichment.day_period_starts)
    # The clusters' rules keep one core busy in Python, while the counting needs none of it.
    with ThreadPoolExecutor(1) as beside:
        published = beside.submit(flows.published_flows, census, tree, periods)
        exclusion = beside.submit(flows.exclusion_shares, census, tree, sensors)
        of_families = beside.submit(profiler.profiles, by_family, "hour")
        clusters = profiler.profiles(census.split(by_family, "cluster"), "band")
    sizes = np.bincount(clusters["family"])[1:]
    signature = families.signatures(retained, retained["family"].to_numpy() - 1, len(sizes))
    family_rows = of_families.result().with_columns(families.DISTINCT_NAME, clusters=sizes, signature=signature)
    levels = {
        "pairs": tree.pairs.rows,
        "pair periods": tree.periods.rows,
        "families": family_rows,
        "clusters": clusters,
    }
    withheld = suppression(levels, census.min_devices)

    context.write(tables.CLUSTER_PROFILES, clusters.rename({"shown": "published"}))
    context.write(tables.CLUSTER_FAMILIES, family_rows.rename({"shown": "published"}))
    context.write(tables.PUBLISHED_FLOWS, published.result().with_columns(sensor_ids(sensors)))
    context.write(tables.EXCLUSION_SHARES, exclusion.result())
    context.write(tables.SUPPRESSION, withheld)
    context.note(
        last_accepted=epochs[-1], clusters=clusters.height, families=len(sizes), min_devices=census.min_devices
    )
    context.note(published_pairs=withheld["published"][0], withheld_trips=withheld["withheld_trips"][0])
    about = rounded(pl.col("trips"), census.min_devices).alias("about_trips")
    shown = family_rows.filter("shown").select("family", "name", about, "rule", pl.col("precision", "recall").round(2))
    context.previews["family_table"] = markdown_table(shown)


def _is_own(variable: Variable, settings: Settings) -> bool:
    """Whether it holds values that a cell's place, time and trips do not already give."""
    if variable.name == STRUCTURE:
        return isinstance(settings.tensor.structure, list)
    return variable.name in (*settings.variables, "day_type")


def _census(
    context: StepContext, last_epoch: str, variables: list[Variable]
) -> tuple[Census, pl.DataFrame, pl.DataFrame]:
    """Every cell with its cluster and family, the retained cells with all their facts, and the sensors."""
    cells = stored.read_cells(context, "trips", "devices", "duration_s", *CUT_COLUMNS)
    routes = context.upstream.get("routes")
    facts, measure = cell_facts(cells, routes.read(ROUTES) if routes else None)
    context.note(distances=measure)
    has_devices = context.settings.source.kind == "detections"
    journeys = journeys_of(context.upstream["transitions"].scan(TRANSITIONS), facts, cells) if has_devices else None

    is_retained = stored.retained_mask(context)
    labels = context.upstream[epoch_name(last_epoch)].read(EPOCH_LABELS, "label")["label"].to_numpy()
    occupied = (np.bincount(labels) > 0).cumsum()[labels] - 1
    retained = facts.filter(is_retained)
    sizes, trips = np.bincount(occupied), np.bincount(occupied, retained["trips"])
    family = families.families_of(families.signatures(retained, occupied, len(sizes)), sizes, trips)[occupied] + 1
    off_centre = prototypes.distances_to_centre(variables, occupied)

    cluster_of_cell, family_of_cell = np.full(facts.height, -1), np.zeros(facts.height, dtype=np.int64)
    cluster_of_cell[is_retained], family_of_cell[is_retained] = labels, family
    keys = facts.select("trips", "origin", "destination", "pair", "period", "hour", "band", "volume").with_columns(
        cluster=cluster_of_cell, family=family_of_cell, excluded=(~is_retained).astype(np.int8)
    )
    retained = retained.with_columns(cluster=labels.astype(np.int64), family=family, off_centre=off_centre)
    return Census(keys, journeys, context.settings.privacy.min_devices), retained, cells.sensors
