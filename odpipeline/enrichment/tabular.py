"""The whole method on any table, in memory. It runs no polars query, which would hang in a forked process."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pydantic import ValidationError

from odpipeline.enrichment import epochs, rule
from odpipeline.enrichment.encoding import Column, as_column, encode_cells
from odpipeline.enrichment.population import find_population
from odpipeline.enrichment.variable import Absent, Variable
from odpipeline.feedback.errors import PipelineError
from odpipeline.settings.method import Characterisation, Discovery, Engine
from odpipeline.warehouse.tables.enrichment import DECISION_RECORD


class Enrichment(NamedTuple):
    decisions: pl.DataFrame
    """The decision record."""
    k: int
    mask: np.ndarray
    """HDBSCAN's label for every row; -1 is noise."""
    retained: np.ndarray
    """True for the rows that the epochs describe."""
    epoch_labels: dict[str, np.ndarray]
    """The retained rows' labels under the baseline and each fitted candidate."""
    labels: np.ndarray
    """Every row's label in the last accepted epoch; -1 for the excluded."""
    discovery: pl.DataFrame
    """The HDBSCAN configurations that were tried, and which was selected."""


def enrich(
    structure: Any, candidates: Any, *, engine: Engine = "compiled", max_missing_share: float = 0.05, **settings: Any
) -> Enrichment:
    """Finds the density-supported rows of `structure`, then tests each candidate in turn. Scaling is included.

    `structure` is an array or a data frame. `candidates` maps names to arrays, series or frames with the same rows, in
    the order to test them; a frame stands for one candidate per column. Text, categories and booleans become
    indicators, and times become seconds. `settings` are the keys of [discovery] and [characterisation], such as
    min_cluster_size and threshold. Given lists for the former, the best configuration is selected.
    """
    try:
        discovery = Discovery(**{key: settings.pop(key) for key in Discovery.model_fields if key in settings})
        options = Characterisation(**settings)
    except ValidationError as error:
        raise PipelineError("; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())) from None
    table = _as_table("structure", structure)
    height = _height(table)
    named = candidates if isinstance(candidates, Mapping) else _named_columns("candidate", candidates)
    given = {name: None if values is None else _as_table(name, values) for name, values in named.items()}
    for name, values in given.items():
        if name == rule.BASELINE:
            raise PipelineError(f"{name!r} names Epoch 0, so it cannot name a candidate.")
        if values is not None and _height(values) != height:
            raise PipelineError(f"The candidate {name} has {_height(values):,} rows, and the structure {height:,}.")
    structural = encode_cells("structure", table, "as given", max_missing_share=0)
    if isinstance(structural, Absent):
        raise PipelineError(f"The structure has missing values (NaN): {structural.reason}")

    population = find_population(structural, discovery, engine)
    if population.no_clusters:
        raise PipelineError(population.no_clusters)
    retained, k = population.retained, population.k
    accepted = [structural.restricted(retained)]
    fitted = epochs.fit(accepted, k, options, engine)
    reference = epochs.step(None, rule.BASELINE, fitted.labels, k)
    rows = [epochs.record_row(0, reference.decision, k, fitted)]
    epoch_labels = {rule.BASELINE: fitted.labels}
    for position, (name, values) in enumerate(given.items(), start=1):
        variable: Variable | Absent = Absent(name, "No values were given.")
        if values is not None:
            kept = {feature: column.take(retained) for feature, column in values.items()}
            variable = encode_cells(name, kept, "as given", max_missing_share)
        if isinstance(variable, Absent):
            rows.append(epochs.record_row(position, rule.skip(reference.decision, name, variable.reason), k, None))
            continue
        fitted = epochs.fit([*accepted, variable], k, options, engine)
        epoch = epochs.step(reference, name, fitted.labels, k)
        rows.append(epochs.record_row(position, epoch.decision, k, fitted))
        epoch_labels[name] = fitted.labels
        if epoch.decision.is_epoch:
            reference, accepted = epoch, [*accepted, variable]
    labels = np.full(height, -1, dtype=np.int32)
    labels[retained] = reference.labels
    return Enrichment(
        DECISION_RECORD.from_rows(rows), k, population.labels, retained, epoch_labels, labels, population.comparison
    )


def _as_table(name: str, values: Any) -> dict[str, Column]:
    named = _named_columns(name, values)
    if any(np.ndim(column) != 1 for column in named.values() if not hasattr(column, "dtype")):
        raise PipelineError(f"Each column of {name} must be a flat list of values.")
    table = {feature: as_column(column) for feature, column in named.items()}
    if len({len(column.numbers) for column in table.values()}) > 1:
        raise PipelineError(f"The columns of {name} differ in length.")
    if not table or not _height(table):
        raise PipelineError(f"{name} is empty.")
    return table


def _named_columns(name: str, values: Any) -> dict[str, Any]:
    if isinstance(values, Mapping) or hasattr(values, "columns"):
        keys = values if isinstance(values, Mapping) else getattr(values, "column_names", values.columns)
        return {str(key): values[key] for key in keys}
    if (dimensions := np.ndim(values)) == 1:
        return {name: values}
    if dimensions == 2:
        return {f"{name}_{number}": column for number, column in enumerate(np.asanyarray(values).T)}
    raise PipelineError(f"{name} must have one or two dimensions, not {dimensions}.")


def _height(table: Mapping[str, Column]) -> int:
    return len(next(iter(table.values())).numbers)
