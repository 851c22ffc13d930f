"""How trips vary with a variable, in its own units, or the reason why that cannot be said."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from odpipeline.enrichment.variable import Absent, Variable
from odpipeline.patterns.comparisons import Comparison
from odpipeline.patterns.regression import Sample, fit_slopes, margin, within_levels
from odpipeline.warehouse.tables.patterns import EFFECT_REPLICATES, EFFECTS, POOLED_EFFECTS

_FEWEST_UNITS = 7
_FEWEST_UNITS_THAT_DIFFER = 3
_NO_VARIATION_BELOW = 1e-6


class Effects(NamedTuple):
    effects: pl.DataFrame
    replicates: pl.DataFrame

    @classmethod
    def together(cls, parts: Iterable[Effects]) -> Effects:
        nothing = EFFECTS.from_rows([]), EFFECT_REPLICATES.from_rows([])
        return cls(*map(pl.concat, zip(nothing, *parts, strict=True)))


def no_effect(absent: Absent) -> Effects:
    return Effects(
        EFFECTS.from_rows([{"candidate": absent.name, "reason": absent.reason}]), EFFECT_REPLICATES.from_rows([])
    )


def effect_of(variable: Variable, comparison: Comparison) -> Effects:
    """`variable` has a value for each row of the comparison. Its columns are fitted together, where they are known."""
    sample, units = comparison.sample, comparison.resampled
    names = [end + feature for end in variable.ends for feature in variable.features]
    columns = dict(zip(names, variable.values().T, strict=True))
    indicators = [
        name for name, feature in zip(names, variable.features * 2, strict=False) if feature in variable.indicators
    ]
    known = True if variable.was_filled is None else ~variable.was_filled[variable.units].any(axis=1)
    rows = _with_trips(sample, known & (sample.exposure > 0))
    if (number := _units_among(sample, rows)) < _FEWEST_UNITS:
        why = f"It has values on only {number} {units} with trips, and an interval needs {_FEWEST_UNITS}."
        return no_effect(Absent(variable.name, why))

    against = _references({name: columns[name] * rows for name in indicators}, sample.trips)
    columns = {name: values for name, values in columns.items() if against.get(name) != name.partition("=")[2]}
    reasons = {}
    for name, values in columns.items():
        if reason := _too_rare(values, rows, sample, units):
            # The few rows that differ would otherwise count towards the other columns.
            reasons[name], rows = reason, _with_trips(sample, rows & (values == _commonest(values[rows])))
    sample = sample.where(rows)
    x = np.column_stack([np.empty((len(sample.trips), 0)), *(values[rows] for values in columns.values())])
    reasons = _explained_otherwise(list(columns), x, sample, comparison.words) | reasons
    fitted = [position for position, name in enumerate(columns) if name not in reasons]

    shared = {"candidate": variable.name, "compared": comparison.words, "resampled": units}
    found = {
        name: shared | {"feature": name, "against": against.get(name), "reason": reasons.get(name)} for name in columns
    }
    replicates = [EFFECT_REPLICATES.from_rows([])]
    if fitted:
        slopes, left_out, shifts, information = fit_slopes(x[:, fitted], sample)
        for column, position in enumerate(fitted):
            name, own = list(columns)[position], {"shift": shifts[:, column], "information": information[:, column]}
            if np.isin(x[:, position], (0, 1)).all():
                found[name]["against"] = against.get(name, "0")
            found[name] |= _size(slopes[column], _step_of(x[:, position]), *own.values())
            ids = {"candidate": variable.name, "feature": name, "unit": comparison.unit_names.gather(left_out)}
            replicates.append(pl.DataFrame(ids | own))
    if not found:
        return no_effect(Absent(variable.name, "It does not vary this month."))
    return Effects(EFFECTS.from_rows(list(found.values())), pl.concat(replicates))


def pooled(months: Mapping[str, Effects]) -> pl.DataFrame:
    """Each effect's mean over the months, weighted by their information.

    Days of different months are separate evidence. A sensor is the same in every month, so its shifts add up first.
    """
    key = ["candidate", "feature", "against", "compared", "resampled"]
    parts = [
        effects.drop_nulls("change_pct")
        .join(replicates, on=key[:2], maintain_order="left_right")
        .with_columns(month=pl.lit(month))
        for month, (effects, replicates) in sorted(months.items())
    ]
    rows = []
    for values, group in pl.concat(parts).group_by(key, maintain_order=True) if parts else []:
        weight = pl.sum("information").over("month") / pl.sum("information")
        slope = (pl.col("change_pct") / 100).log1p() / pl.col("per")
        by_unit = (
            group.with_columns(pl.col("shift") * weight, slope=slope * pl.col("information") / pl.sum("information"))
            .group_by("unit", maintain_order=True)
            .agg(pl.sum("slope", "shift", "information"))
        )
        size = _size(
            float(by_unit["slope"].sum()),
            group["per"].mode().max(),
            *by_unit.select("shift", "information").to_numpy().T,
        )
        span = {"months": group["month"].n_unique(), "first_month": group["month"][0], "last_month": group["month"][-1]}
        rows.append(dict(zip(key, values, strict=True)) | size | span)
    return POOLED_EFFECTS.from_rows(rows)


def _size(slope: float, per: Any, shifts: np.ndarray, information: np.ndarray) -> dict[str, Any]:
    logs = per * (slope + margin(shifts, information) * np.array([0, -1, 1]))
    percents = 100 * np.expm1(np.clip(logs, -30, 30))
    return {"per": per, "units": len(shifts)} | dict(zip(("change_pct", "low_pct", "high_pct"), percents, strict=True))


def _step_of(values: np.ndarray) -> float:
    """1 for a 0/1 column, and else the round number nearest to the column's spread."""
    if np.isin(values, (0, 1)).all():
        return 1.0
    steps = np.array([1, 5, 10]) * 10.0 ** np.floor(np.log10(values.std()))
    return float(f"{steps[np.abs(np.log(steps / values.std())).argmin()]:.1g}")


def _references(indicators: dict[str, np.ndarray], trips: np.ndarray) -> dict[str, str]:
    """For each category's indicator, the category of the same column that has the most trips."""
    categories = sorted((name for name in indicators if "=" in name), key=lambda name: indicators[name] @ trips)
    busiest = dict(name.split("=", 1) for name in categories)
    return {name: busiest[name.partition("=")[0]] for name in categories}


def _with_trips(sample: Sample, rows: np.ndarray) -> np.ndarray:
    """A level without any trips, such as an hour when the metro is shut, says nothing."""
    for term in sample.terms:
        rows = rows & (np.bincount(term, sample.trips * rows)[term] > 0)
    return rows


def _units_among(sample: Sample, rows: np.ndarray) -> int:
    return min(len(np.unique(unit[rows])) for unit in sample.units)


def _commonest(values: np.ndarray) -> float:
    distinct, counts = np.unique_counts(values)
    return float(distinct[counts.argmax()]) if len(values) else 0


def _too_rare(values: np.ndarray, rows: np.ndarray, sample: Sample, units: str) -> str | None:
    usual = values == _commonest(values[rows])
    if usual[rows].all():
        return "It does not vary this month."
    number = min(_units_among(sample, rows & ~usual), _units_among(sample, rows))
    if number < _FEWEST_UNITS_THAT_DIFFER:
        return f"It stands out on only {number} of the {units}, and an interval needs {_FEWEST_UNITS_THAT_DIFFER}."
    if not sample.trips[rows & ~usual].any():
        return "There are no trips at all where it stands out."
    return None


def _explained_otherwise(names: list[str], x: np.ndarray, sample: Sample, words: str) -> dict[str, str]:
    """The columns that do not vary within the levels, or only together with earlier columns."""
    if not len(x):
        return dict.fromkeys(names, "It does not vary this month.")
    spread = x.std(axis=0)
    left = within_levels((x - x.mean(axis=0)) / np.where(spread > 0, spread, 1), sample.terms, np.ones(len(x)))
    reasons, alone = {}, left.var(axis=0)
    for position, name in enumerate(names):
        own = left[:, position]
        if alone[position] < _NO_VARIATION_BELOW:
            reasons[name] = f"It does not vary when comparing {words}."
        elif own.var() < _NO_VARIATION_BELOW:
            reasons[name] = (
                "It moves together with the variable's other columns, so their effects cannot be told apart."
            )
        else:
            left = left - np.outer(own, own @ left / (own @ own))
    return reasons
