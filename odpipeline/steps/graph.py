"""Gathers the steps and products from the modules of this package, and hands them to the engine.

A module offers them through public functions named `*_step`, `*_steps` or `*_product`. Each takes the settings, and
gives one or a list. A function with a second parameter is called last, with the other steps.
"""

import inspect
import os
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from graphlib import TopologicalSorter
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

from odpipeline.engine.step import Pipeline, Product, Step
from odpipeline.engine.workspace import WORKSPACE_VARIABLE, Workspace
from odpipeline.settings.model import Settings
from odpipeline.sources.raw_index import READER_REVISION
from odpipeline.steps.shared import lineage, stored_days


def open_workspace(root: Path | None = None, overrides: Mapping[str, Any] | None = None) -> Workspace:
    """By default, the folder that ODPIPELINE_WORKSPACE names, or else the current one."""
    return Workspace(root or Path(os.environ.get(WORKSPACE_VARIABLE, ".")), PIPELINE, overrides)


def steps_of(settings: Settings) -> dict[str, Step]:
    """Every step that the settings call for, in an order in which they can run."""
    offers = _offers("_step", "_steps")
    last = [offer for offer in offers if len(inspect.signature(offer).parameters) > 1]
    steps = list(_in_order(offer(settings) for offer in offers if offer not in last).values())
    steps = list(_in_order([steps, *(offer(settings, steps) for offer in last)]).values())
    return {step.name: _with_shared_inputs(step) for step in steps}


def products_of(settings: Settings) -> dict[str, Product]:
    return _in_order(offer(settings) for offer in _offers("_product"))


@cache
def _offers(*endings: str) -> list[Callable[..., Any]]:
    names = (found.name for found in pkgutil.iter_modules([str(Path(__file__).parent)]))
    return [
        function
        for module in (import_module(f"{__package__}.{name}") for name in names)
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if name.endswith(endings) and not name.startswith("_") and function.__module__ == module.__name__
    ]


def _in_order[Made: (Step, Product)](offered: Iterable[Made | list[Made]]) -> dict[str, Made]:
    found = {one.name: one for some in offered for one in (some if isinstance(some, list) else [some])}
    after = {
        name: [*one.reads, *(wanted.step for wanted in getattr(one, "consults", ()) if not wanted.months_back)]
        for name, one in found.items()
    }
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
