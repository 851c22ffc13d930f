"""One step for the baseline, and one for each configured candidate."""

from dataclasses import fields
from functools import partial

import numpy as np
import polars as pl

from odpipeline.compute.jobs import Job, result_of
from odpipeline.compute.resource import open_compute
from odpipeline.engine.context import StepContext
from odpipeline.engine.result import Result
from odpipeline.engine.step import Check, Step
from odpipeline.enrichment import epochs, rule
from odpipeline.enrichment.variable import Absent, Variable
from odpipeline.feedback.measuring import Cost, measured
from odpipeline.settings.method import Characterisation, Engine
from odpipeline.settings.model import Settings
from odpipeline.steps.hdbscan_mask import structure_columns
from odpipeline.steps.shared import stored_variables as stored
from odpipeline.steps.shared.candidate_inputs import candidate_inputs, read_candidate
from odpipeline.warehouse.tables.enrichment import EPOCH_COSTS, EPOCH_DECISIONS, EPOCH_LABELS, EPOCH_TREES, HDBSCAN_MASK
from odpipeline.warehouse.tables.mobility import OD_TENSOR

SAME_CELLS = Check("same_cells", "The epoch labels exactly the retained cells, in the tensor's order.")
FIT_SETTINGS = ["engine", "characterisation"]

_OTHER_SOURCES = {
    "coordinates": ["sensors.lat", "sensors.lon"],
    "straight_distance": ["sensors.lat", "sensors.lon"],
    "route_distance": ["routes.distance_m"],
}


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
        revision=2,
    )
    steps = [baseline]
    for position, name in enumerate(chain[1:], start=1):
        inputs = candidate_inputs(settings, name)
        sources = [f"od_tensor.{column}" for column in inputs.columns]
        sources += [source for source in _OTHER_SOURCES.get(name, []) if source.split(".")[0] in inputs.reads]
        step = Step(
            epoch_name(name),
            "enrichment",
            f"Tests the candidate {name} against the latest accepted epoch. One row per retained cell. "
            "A rejection is a result: its outcome and reason are in the metadata.",
            partial(_candidate, chain[:position], name),
            [*tables, *stored.VARIABLE_TABLES],
            reads=[*inputs.reads, "hdbscan_mask", *map(epoch_name, chain[:position])],
            settings=[*FIT_SETTINGS, *inputs.settings],
            paths=inputs.paths,
            checks=[SAME_CELLS],
            column_sources=_column_sources([*sources, f"{steps[-1].name}.label"]),
            revision=2,
        )
        steps.append(step)
    return steps


def _column_sources(of_label: list[str]) -> dict[str, list[str]]:
    return {"cell_id": ["hdbscan_mask.cell_id", "hdbscan_mask.retained"], "label": of_label}


def read_decision(result: Result) -> rule.Decision:
    return rule.Decision(
        **result.read(EPOCH_DECISIONS, *(field.name for field in fields(rule.Decision))).row(0, named=True)
    )


def read_epoch(result: Result) -> epochs.Epoch:
    return epochs.Epoch(read_decision(result), result.read(EPOCH_LABELS, "label")["label"].to_numpy())


def _baseline(context: StepContext) -> None:
    if reason := stored.no_clusters(context):
        return _skip(context, 0, rule.skip(None, rule.BASELINE, reason))
    mask = context.upstream["hdbscan_mask"].scan(HDBSCAN_MASK)
    cell_ids = mask.filter("retained").select("cell_id").collect()["cell_id"]
    _fit_and_judge(context, 0, rule.BASELINE, [stored.retained_structure(context)], None, cell_ids)


def _candidate(earlier: list[str], name: str, context: StepContext) -> None:
    if reason := stored.no_clusters(context):
        return _skip(context, len(earlier), rule.skip(None, name, reason))
    results = [context.upstream[epoch_name(candidate)] for candidate in earlier]
    accepted = [result for result in results if read_decision(result).is_epoch]
    retained = stored.retained_mask(context)
    variable = read_candidate(context, name, retained)
    if isinstance(variable, Absent):
        return _skip(context, len(earlier), rule.skip(read_decision(accepted[-1]), name, variable.reason))
    cell_ids = context.upstream["od_tensor"].read(OD_TENSOR, "cell_id")["cell_id"].filter(retained)
    stored.write_variable(context, variable, cell_ids)
    variables = [stored.retained_structure(context), *map(stored.read_variable, accepted[1:]), variable]
    _fit_and_judge(context, len(earlier), name, variables, read_epoch(accepted[-1]), cell_ids)


def _skip(context: StepContext, position: int, decision: rule.Decision) -> None:
    _record(context, position, decision, None)
    context.check(SAME_CELLS, True, "It was skipped, so there are no labels.")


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
