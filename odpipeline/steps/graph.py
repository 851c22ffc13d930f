"""Lists the steps and products, and hands them to the engine."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from graphlib import TopologicalSorter
from importlib.metadata import version
from pathlib import Path
from typing import Any

from odpipeline.engine.step import Pipeline, Product, Step
from odpipeline.engine.workspace import WORKSPACE_VARIABLE, Workspace
from odpipeline.settings.model import Settings
from odpipeline.sources.raw_index import READER_REVISION
from odpipeline.steps.cluster_profiles import profiles_step
from odpipeline.steps.decision_record import decisions_step
from odpipeline.steps.detections import detections_step
from odpipeline.steps.effects import effects_step, pooled_effects_product
from odpipeline.steps.epochs import epoch_steps
from odpipeline.steps.evidence import evidence_step
from odpipeline.steps.exports import exports_step
from odpipeline.steps.handoff import handoff_step
from odpipeline.steps.hdbscan_mask import mask_step
from odpipeline.steps.health import health_step
from odpipeline.steps.month_comparison import month_comparison_step
from odpipeline.steps.od_tensor import od_tensor_step
from odpipeline.steps.overview import overview_product
from odpipeline.steps.published_flows import published_flows_step
from odpipeline.steps.recurrence import recurrence_step
from odpipeline.steps.report import report_step
from odpipeline.steps.routes import routes_step
from odpipeline.steps.sensors import sensors_step
from odpipeline.steps.shared import lineage, stored_days
from odpipeline.steps.studies import study_steps
from odpipeline.steps.transitions import transitions_step
from odpipeline.steps.usual_days import usual_days_step


def open_workspace(root: Path | None = None, overrides: Mapping[str, Any] | None = None) -> Workspace:
    """By default, the folder that ODPIPELINE_WORKSPACE names, or else the current one."""
    return Workspace(root or Path(os.environ.get(WORKSPACE_VARIABLE, ".")), PIPELINE, overrides)


def steps_of(settings: Settings) -> dict[str, Step]:
    """Every step that the settings call for, in an order in which they can run."""
    steps = [
        sensors_step(settings),
        detections_step(settings),
        transitions_step(settings),
        od_tensor_step(settings),
        *routes_step(settings),
        usual_days_step(settings),
        effects_step(settings),
        mask_step(settings),
        health_step(settings),
        recurrence_step(settings),
        *epoch_steps(settings),
        decisions_step(settings),
        evidence_step(settings),
        handoff_step(settings),
        *study_steps(settings),
        published_flows_step(settings),
        profiles_step(settings),
        month_comparison_step(settings),
        exports_step(settings),
    ]
    return _in_order(map(_with_shared_inputs, [*steps, report_step(settings, steps)]))


def products_of(settings: Settings) -> dict[str, Product]:
    return _in_order([pooled_effects_product(settings), overview_product(settings)])


def _in_order[Made: (Step, Product)](makers: Iterable[Made]) -> dict[str, Made]:
    found = {one.name: one for one in makers}
    after = {name: list(one.reads) for name, one in found.items()}
    for name, one in found.items():
        after[name] += [wanted.step for wanted in getattr(one, "consults", ()) if not wanted.months_back]
    return {name: found[name] for name in TopologicalSorter(after).static_order() if name in found}


def _with_shared_inputs(step: Step) -> Step:
    """The readers decide what raw files give, and a release of `holidays` decides which days are holidays."""
    versions = dict(step.versions)
    if step.reads_raw:
        versions["readers"] = str(READER_REVISION)
    if any(key.partition(".")[0] == "calendar" for key in step.settings):
        versions["holidays"] = _version("holidays")
    return replace(step, versions=versions, days=stored_days.BY_STEP.get(step.name))


_version = cache(version)

PIPELINE = Pipeline(steps_of, products_of, lineage.extend_history, lineage.provenance_tables)
