"""The step that fixes the population."""

from functools import partial

import numpy as np
import polars as pl

from odpipeline.compute.jobs import Job, result_of
from odpipeline.compute.resource import open_compute
from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Step
from odpipeline.enrichment.population import find_population
from odpipeline.enrichment.validity import Indices
from odpipeline.enrichment.variable import Variable
from odpipeline.feedback.markdown import markdown_table
from odpipeline.feedback.progress import log
from odpipeline.settings.model import Settings
from odpipeline.steps.shared.stored_variables import VARIABLE_TABLES, read_cells, write_variable
from odpipeline.steps.usual_days import USUAL_DAYS, read_usual_day_structure
from odpipeline.warehouse.tables.enrichment import HDBSCAN_MASK
from odpipeline.warehouse.tables.evidence import DISCOVERY_COMPARISON
from odpipeline.warehouse.tables.mobility import CUT_COLUMNS, OD_TENSOR


def structure_columns(settings: Settings) -> list[str]:
    """The tensor's columns that the structural features come from."""
    return CUT_COLUMNS if settings.tensor.structure == "cuts" else ["origin", "destination", "slot_start", "trips"]


def mask_step(settings: Settings) -> Step:
    own = settings.tensor.structure if isinstance(settings.tensor.structure, list) else []
    sources = [f"od_tensor.{name}" for name in structure_columns(settings)]
    usual = settings.tensor.structure == "usual_day"
    sources += [f"{USUAL_DAYS}.family", f"{USUAL_DAYS}.usual_trips"] if usual else []
    return Step(
        "hdbscan_mask",
        "enrichment",
        f"HDBSCAN, run once on the structural features. It fixes the retained cells and K. {HDBSCAN_MASK.description}",
        _mask,
        [HDBSCAN_MASK, DISCOVERY_COMPARISON, *VARIABLE_TABLES],
        reads=["sensors", "od_tensor", *([USUAL_DAYS] if usual else [])],
        settings=[
            *("timezone", "engine", "tensor", "discovery"),
            *(["calendar"] if usual else []),
            *(f"variables.{name}" for name in own),
            *(["enrichment.max_missing_share"] if own else []),
        ],
        paths=[settings.variables[name].path for name in own],
        column_sources={"cell_id": ["od_tensor.cell_id"], "label": sources, "retained": sources},
        revision=2,
    )


def _mask(context: StepContext) -> None:
    cell_ids, trips = context.upstream["od_tensor"].read(OD_TENSOR, "cell_id", "trips")
    structure = _structure(context, trips.to_numpy())
    work = partial(
        find_population, options=context.settings.discovery, engine=context.settings.engine, trips=trips.to_numpy()
    )
    with open_compute(context.settings.compute) as compute:
        population = result_of(compute, Job(work, [structure]))
    retained = population.retained
    context.write(HDBSCAN_MASK, pl.DataFrame({"cell_id": cell_ids, "label": population.labels, "retained": retained}))
    write_variable(context, structure, cell_ids)
    context.write(DISCOVERY_COMPARISON, population.comparison)
    selected = population.comparison.filter("selected").drop("selected", "mean_rank", *Indices._fields)
    context.note(retained_cells=int(retained.sum()), **selected.row(0, named=True))
    if population.comparison.height > 1:
        context.previews["configurations"] = markdown_table(population.comparison)
    if population.no_clusters:
        context.note(no_clusters=population.no_clusters)
        log.warning("%s", population.no_clusters)


def _structure(context: StepContext, trips: np.ndarray) -> Variable:
    from odpipeline.mobility.structure import day_structure, users_structure

    choice = context.settings.tensor.structure
    if choice == "usual_day":
        return read_usual_day_structure(context)
    if isinstance(choice, list):
        return users_structure(choice, read_cells(context), context.workspace.root)
    return day_structure(read_cells(context), trips)
