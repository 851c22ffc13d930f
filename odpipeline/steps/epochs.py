"""One step for the baseline, and one for each configured candidate."""

from dataclasses import fields
from functools import partial

import numpy as np
import polars as pl

from odpipeline.compute.jobs import Job, result_of
from odpipeline.compute.resource import open_compute
from odpipeline.engine.context import Result, StepContext
from odpipeline.engine.step import Check, Step
from odpipeline.enrichment import epochs, rule
from odpipeline.enrichment.variable import Absent, Variable
from odpipeline.feedback.measuring import Cost, measured
from odpipeline.mobility import candidates
from odpipeline.mobility.user_variables import user_variable
from odpipeline.settings.inputs import KEY_FIELDS
from odpipeline.settings.method import Characterisation, Engine
from odpipeline.settings.model import Settings
from odpipeline.steps.hdbscan_mask import structure_columns
from odpipeline.steps.shared import stored_variables as stored
from odpipeline.warehouse.tables.enrichment import EPOCH_COSTS, EPOCH_DECISIONS, EPOCH_LABELS, EPOCH_TREES, HDBSCAN_MASK
from odpipeline.warehouse.tables.mobility import ROUTES

SAME_CELLS = Check("same_cells", "The epoch labels exactly the retained cells, in the tensor's order.")
FIT_SETTINGS = ["engine", "characterisation"]

_PAIR = ["od_tensor.origin", "od_tensor.destination"]
_PLACES = [*_PAIR, "sensors.lat", "sensors.lon"]
_COLUMN_SOURCES = {"coordinates": _PLACES, "straight_distance": _PLACES, "duration": ["od_tensor.duration_s"]}
_OWN_SETTINGS = {"day_period": ["enrichment.day_period_starts"], "day_type": ["calendar"]}


def epoch_name(candidate: str) -> str:
    return f"epoch_{candidate}"


def chain_of(settings: Settings) -> list[str]:
    return [rule.BASELINE, *settings.enrichment.candidates]


def epoch_steps(settings: Settings) -> list[Step]:
    chain = chain_of(settings)
    tables = [EPOCH_LABELS, EPOCH_DECISIONS, EPOCH_TREES, EPOCH_COSTS]
    baseline = Step(
        epoch_name(rule.BASELINE),
        "enrichment",
        "Epoch 0: BIRCH and k-means on the structural columns alone. One row per retained cell.",
        _baseline,
        tables,
        reads=["hdbscan_mask"],
        settings=FIT_SETTINGS,
        checks=[SAME_CELLS],
        column_sources=_column_sources([f"od_tensor.{name}" for name in structure_columns(settings)]),
    )
    steps = [baseline]
    for position, name in enumerate(chain[1:], start=1):
        own_file = settings.variables.get(name)
        routes = ["routes"] if name == "route_distance" and settings.routes else []
        step = Step(
            epoch_name(name),
            "enrichment",
            f"Tests the candidate {name} against the latest accepted epoch. One row per retained cell. "
            "A rejection is a result: its outcome and reason are in the metadata.",
            partial(_candidate, chain[:position], name),
            [*tables, *stored.VARIABLE_TABLES],
            reads=["sensors", "od_tensor", "hdbscan_mask", *routes, *map(epoch_name, chain[:position])],
            settings=[
                *(*FIT_SETTINGS, "timezone", "tensor.slot_minutes", "enrichment.max_missing_share"),
                *([f"variables.{name}"] if own_file else _OWN_SETTINGS.get(name, [])),
            ],
            paths=[own_file.path] if own_file else [],
            checks=[SAME_CELLS],
            column_sources=_column_sources([*_candidate_sources(settings, name), f"{steps[-1].name}.label"]),
        )
        steps.append(step)
    return steps


def _column_sources(of_label: list[str]) -> dict[str, list[str]]:
    return {"cell_id": ["hdbscan_mask.cell_id", "hdbscan_mask.retained"], "label": of_label}


def _candidate_sources(settings: Settings, name: str) -> list[str]:
    if name in settings.variables:
        by_key = {"time": ["od_tensor.slot_start"], "sensor": _PAIR}
        keys = KEY_FIELDS[settings.variables[name].key]
        return [source for key in keys for source in by_key.get(key, [f"od_tensor.{key}"])]
    if name == "route_distance":
        return [*_PAIR, *(["routes.distance_m"] if settings.routes else [])]
    return _COLUMN_SOURCES.get(name, ["od_tensor.slot_start"])


def read_decision(result: Result) -> rule.Decision:
    return rule.Decision(
        **result.read(EPOCH_DECISIONS, *(field.name for field in fields(rule.Decision))).row(0, named=True)
    )


def read_epoch(result: Result) -> epochs.Epoch:
    return epochs.Epoch(read_decision(result), result.read(EPOCH_LABELS, "label")["label"].to_numpy())


def _baseline(context: StepContext) -> None:
    mask = context.upstream["hdbscan_mask"].scan(HDBSCAN_MASK)
    cell_ids = mask.filter("retained").select("cell_id").collect()["cell_id"]
    _fit_and_judge(context, 0, rule.BASELINE, [stored.retained_structure(context)], None, cell_ids)


def _candidate(earlier: list[str], name: str, context: StepContext) -> None:
    results = [context.upstream[epoch_name(candidate)] for candidate in earlier]
    accepted = [result for result in results if read_decision(result).is_epoch]
    reference = read_epoch(accepted[-1])
    variable, cell_ids = _variable(context, name)
    if isinstance(variable, Absent):
        _record(context, len(earlier), rule.skip(reference.decision, name, variable.reason), None)
        context.check(SAME_CELLS, True, "The candidate was skipped, so there are no labels.")
        return
    stored.write_variable(context, variable, cell_ids)
    variables = [stored.retained_structure(context), *map(stored.read_variable, accepted[1:]), variable]
    _fit_and_judge(context, len(earlier), name, variables, reference, cell_ids)


def _variable(context: StepContext, name: str) -> tuple[Variable | Absent, pl.Series]:
    cells = stored.read_cells(context, "duration_s", among=stored.retained_mask(context))
    if name in context.settings.variables:
        variable = user_variable(name, context.workspace.root, cells)
    elif name == "route_distance":
        routes = context.upstream.get("routes")
        variable = candidates.route_distance(cells, routes.read(ROUTES) if routes else None)
    else:
        variable = candidates.FROM_CELLS_ALONE[name](cells)
    return variable, cells.rows["cell_id"]


def _fit_and_judge(
    context: StepContext,
    position: int,
    name: str,
    variables: list[Variable],
    reference: epochs.Epoch | None,
    cell_ids: pl.Series,
) -> None:
    k = context.upstream["hdbscan_mask"].facts["k"]
    work = partial(_measured_fit, k, context.settings.characterisation, context.settings.engine)
    with open_compute(context.settings.compute) as compute:
        fitted, cost = result_of(compute, Job(work, variables))
    retained = np.flatnonzero(stored.retained_mask(context))
    same_cells = len(fitted.labels) == len(retained) and np.array_equal(cell_ids.to_numpy(), retained)
    context.check(SAME_CELLS, same_cells, f"{len(fitted.labels):,} labels for {len(retained):,} retained cells.")
    _record(context, position, epochs.step(reference, name, fitted.labels, k).decision, fitted)

    tree, candidate = fitted.tree, pl.lit(name).alias("candidate")
    context.write(EPOCH_LABELS, pl.DataFrame({"cell_id": cell_ids, "label": fitted.labels}).with_columns(candidate))
    context.write(EPOCH_TREES, pl.DataFrame({"nearest": tree.nearest, "member": tree.member}).with_columns(candidate))
    costs = {"leaf_nodes": tree.leaf_nodes, "subclusters": tree.subclusters, **vars(cost)}
    context.write(EPOCH_COSTS, EPOCH_COSTS.from_rows([costs | {"candidate": name, "features": len(fitted.features)}]))
    context.note(rows=len(fitted.labels), **costs)


def _measured_fit(k: int, options: Characterisation, engine: Engine, *variables: Variable) -> tuple[epochs.Fit, Cost]:
    with measured() as cost:
        return epochs.fit(variables, k, options, engine), cost


def _record(context: StepContext, position: int, decision: rule.Decision, fitted: epochs.Fit | None) -> None:
    row = epochs.record_row(position, decision, context.upstream["hdbscan_mask"].facts["k"], fitted)
    context.write(EPOCH_DECISIONS, EPOCH_DECISIONS.from_rows([row]))
    context.note(outcome=decision.outcome, reason=decision.reason)
    context.note(
        **{key: value for key, value in row.items() if value is not None and key not in ("position", "candidate")}
    )
