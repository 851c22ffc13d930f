"""The step that fixes the population."""

import polars as pl

from odpipeline.enrichment.population import find_population
from odpipeline.mobility.structure import structure_of
from odpipeline.settings.model import Settings
from odpipeline.steps import health
from odpipeline.steps.step import Step
from odpipeline.steps.stored_variables import VARIABLE_TABLES, read_cells, write_variable
from odpipeline.steps.task import Task
from odpipeline.warehouse.tables.enrichment import HDBSCAN_MASK
from odpipeline.warehouse.tables.mobility import CUT_COLUMNS


def structure_columns(settings: Settings) -> list[str]:
    """The tensor's columns that the structural features come from."""
    return CUT_COLUMNS if settings.tensor.structure == "cuts" else ["origin", "destination", "slot_start", "trips"]


def mask_step(settings: Settings) -> Step:
    own = settings.tensor.structure if isinstance(settings.tensor.structure, list) else []
    sources = [f"od_tensor.{name}" for name in structure_columns(settings)]
    return Step(
        "hdbscan_mask",
        "enrichment",
        f"HDBSCAN, run once on the structural features. It fixes the retained cells and K. {HDBSCAN_MASK.description}",
        _mask,
        [HDBSCAN_MASK, *VARIABLE_TABLES],
        reads=["sensors", "od_tensor"],
        settings=[
            *("timezone", "engine", "tensor", "discovery"),
            *(f"variables.{name}" for name in own),
            *(["enrichment.max_missing_share"] if own else []),
        ],
        paths=[settings.variables[name].path for name in own],
        checks=[health.USUAL_EXCLUDED_SHARE],
        column_sources={"cell_id": ["od_tensor.cell_id"], "label": sources, "retained": sources},
    )


def _mask(task: Task) -> None:
    cells = read_cells(task, "trips", *CUT_COLUMNS)
    structure = structure_of(cells, task.workspace.root)
    cell_ids, trips = cells.rows["cell_id"], cells.rows["trips"].to_numpy()
    del cells
    population = find_population(structure, task.settings.discovery, task.settings.engine)
    retained = population.retained
    task.write(HDBSCAN_MASK, pl.DataFrame({"cell_id": cell_ids, "label": population.labels, "retained": retained}))
    write_variable(task, structure, cell_ids)
    task.note(
        k=population.k,
        retained_cells=int(retained.sum()),
        excluded_share_of_cells=float((~retained).mean()),
        excluded_share_of_trips=float(trips[~retained].sum() / trips.sum()),
    )
    health.check_excluded_share(task)
