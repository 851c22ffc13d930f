"""The step that measures how trips vary with each candidate, and the pooling of its months."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from odpipeline.engine.context import ProductContext, StepContext
from odpipeline.engine.step import Product, Step
from odpipeline.enrichment.variable import Absent
from odpipeline.feedback.markdown import markdown_table
from odpipeline.mobility.cells import Cells
from odpipeline.settings.model import Settings
from odpipeline.steps.shared import stored_counts
from odpipeline.steps.shared.candidate_inputs import candidate_inputs, candidate_over
from odpipeline.steps.shared.stored_counts import Slots
from odpipeline.warehouse.tables.mobility import SENSORS
from odpipeline.warehouse.tables.patterns import EFFECT_REPLICATES, EFFECTS, POOLED_EFFECTS

if TYPE_CHECKING:
    from odpipeline.patterns.activity import Activity
    from odpipeline.patterns.comparisons import PairTerms, TimeTerms
    from odpipeline.patterns.effects import Effects

_BY_THE_HOUR = "Trips rise and fall through the day, which the rhythms show and one figure cannot."
_WITHOUT_A_SIZE = {
    "coordinates": "A position is not an amount, so it has no effect to measure.",
    "hour": _BY_THE_HOUR,
    "cyclic_hour": _BY_THE_HOUR,
    "duration": "A duration is known only where trips were made, so it cannot say why there are more or fewer.",
}
_OF_CELLS = "It is given for single cells. An effect needs a value for every slot, or for every pair."
# These candidates are themselves the hour or the kind of day, so they are compared across it.
_TIME_TERMS: dict[str, TimeTerms] = {"day_period": "kind", "day_type": "hour"}
_PAIR_TERMS: dict[str, PairTerms] = {"origin": "destination", "destination": "origin", "sensor": "none"}


def effects_step(settings: Settings) -> Step:
    inputs = [
        candidate_inputs(settings, name) for name in settings.enrichment.candidates if name not in _WITHOUT_A_SIZE
    ]
    reads = [*stored_counts.COUNTS_READS, "detections", *(step for own in inputs for step in own.reads)]
    keys = [*stored_counts.COUNTS_SETTINGS, "source.kind", "enrichment.candidates"]
    return Step(
        "effects",
        "patterns",
        EFFECTS.description,
        _effects,
        [EFFECTS, EFFECT_REPLICATES],
        reads=list(dict.fromkeys(reads)),
        settings=list(dict.fromkeys([*keys, *(key for own in inputs for key in own.settings)])),
        paths=[path for own in inputs for path in own.paths],
        column_sources=dict.fromkeys(["change_pct", "low_pct", "high_pct"], stored_counts.COUNTS_COLUMNS),
    )


def pooled_effects_product(settings: Settings) -> Product:
    return Product(POOLED_EFFECTS.name, POOLED_EFFECTS.description, _pool, [POOLED_EFFECTS], reads=["effects"])


def _effects(context: StepContext) -> None:
    from odpipeline.patterns.activity import Activity
    from odpipeline.patterns.effects import Effects
    from odpipeline.patterns.service import find_service

    counts, slots = stored_counts.read_counts(context)
    activity = Activity(counts, find_service(counts, stored_counts.heard_from(context, counts)))
    found = Effects.together(_effect(context, name, activity, slots) for name in context.settings.enrichment.candidates)
    context.write(EFFECTS, found.effects)
    context.write(EFFECT_REPLICATES, found.replicates)
    context.note(measured=found.effects["change_pct"].count())
    shown = found.effects.select("candidate", "feature", "against", "per", pl.selectors.ends_with("_pct"), "reason")
    context.previews["effect_table"] = markdown_table(shown)


def _effect(context: StepContext, name: str, activity: Activity, slots: Slots) -> Effects:
    from odpipeline.patterns import comparisons
    from odpipeline.patterns.effects import effect_of, no_effect

    settings, counts = context.settings, activity.counts
    columns = candidate_inputs(settings, name).columns
    if name in _WITHOUT_A_SIZE or len(columns) > 2:
        return no_effect(Absent(name, _WITHOUT_A_SIZE.get(name, _OF_CELLS)))
    if columns == ("slot_start",):
        trips = np.bincount(slots.of_cell, counts.trips.data, len(slots.hour))
        comparison = comparisons.of_slots(activity, slots.hour, trips, _TIME_TERMS.get(name, "hour and kind"))
        rows = slots.starts.to_frame()
    else:
        key = settings.variables[name].key if name in settings.variables else "pair"
        comparison = comparisons.of_pairs(activity, _PAIR_TERMS.get(key, "both ends"))
        rows = pl.DataFrame(dict(zip(columns, map(counts.sensors.gather, comparison.sample.units), strict=True)))
    if rows.is_empty():
        return no_effect(Absent(name, "There are no pairs to compare."))
    # Rows without a value are left out of the regression, so none needs filling in and any share may be missing.
    lenient = settings.model_copy(
        update={"enrichment": settings.enrichment.model_copy(update={"max_missing_share": 1})}
    )
    cells = Cells(rows, context.upstream["sensors"].read(SENSORS), context.month, lenient)
    variable = candidate_over(context, name, cells)
    if isinstance(variable, Absent):
        return no_effect(variable)
    return effect_of(variable, comparison)


def _pool(context: ProductContext) -> None:
    if not context.months:
        return
    from odpipeline.patterns.effects import Effects, pooled

    months = {
        month: Effects(results["effects"].read(EFFECTS), results["effects"].read(EFFECT_REPLICATES))
        for month, results in context.months.items()
    }
    context.write(POOLED_EFFECTS, pooled(months))
