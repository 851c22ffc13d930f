"""What each candidate is made from, for the steps that build it."""

from typing import NamedTuple

import numpy as np

from odpipeline.engine.context import StepContext
from odpipeline.enrichment.variable import Absent, Variable
from odpipeline.mobility.candidates import build_candidate
from odpipeline.mobility.cells import Cells
from odpipeline.settings.model import Settings
from odpipeline.warehouse.tables.mobility import ENDS, OD_TENSOR, ROUTES, SENSORS

_COLUMNS_OF_KEY = {"time": ("slot_start",), "cell": (*ENDS, "slot_start")}
_COLUMNS = dict.fromkeys(["coordinates", "straight_distance", "route_distance"], ENDS) | {"duration": ("duration_s",)}
_OWN_SETTINGS = {
    "day_period": ["enrichment.day_period_starts"],
    "day_type": ["calendar"],
}


class CandidateInputs(NamedTuple):
    """What a step must declare in order to build the candidate."""

    reads: list[str]
    settings: list[str]
    paths: list[str]
    columns: tuple[str, ...]
    """The tensor's columns that decide its value. A variable of time has only slot_start."""


def candidate_inputs(settings: Settings, name: str) -> CandidateInputs:
    reads = ["sensors", "od_tensor", *(["routes"] if name == "route_distance" and settings.routes else [])]
    shared = ["timezone", "tensor.slot_minutes", "enrichment.max_missing_share"]
    if file := settings.variables.get(name):
        return CandidateInputs(reads, [*shared, f"variables.{name}"], [file.path], _COLUMNS_OF_KEY.get(file.key, ENDS))
    return CandidateInputs(reads, [*shared, *_OWN_SETTINGS.get(name, [])], [], _COLUMNS.get(name, ("slot_start",)))


def candidate_over(context: StepContext, name: str, cells: Cells) -> Variable | Absent:
    """The cells need not be the tensor's: any rows will do that have the candidate's `columns`."""
    routes = context.upstream.get("routes") if name == "route_distance" else None
    return build_candidate(name, cells, context.workspace.root, routes.read(ROUTES) if routes else None)


def read_candidate(context: StepContext, name: str, among: np.ndarray | None = None) -> Variable | Absent:
    """The candidate over the tensor's cells, or over those that `among` marks."""
    rows = context.upstream["od_tensor"].read(OD_TENSOR, *candidate_inputs(context.settings, name).columns)
    sensors = context.upstream["sensors"].read(SENSORS)
    cells = Cells(rows if among is None else rows.filter(among), sensors, context.month, context.settings)
    return candidate_over(context, name, cells)
