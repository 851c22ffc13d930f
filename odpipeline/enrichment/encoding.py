"""Makes a variable from a table of values: categories become indicators, and gaps are filled or refused."""

from dataclasses import replace

import numpy as np
import polars as pl

from odpipeline.enrichment.variable import Absent, Level, Variable
from odpipeline.feedback.errors import PipelineError

MAX_CATEGORIES = 100


def encode(
    name: str, values: pl.DataFrame, units: np.ndarray, level: Level, encoding: str, max_missing_share: float = 0.05
) -> Variable | Absent:
    """`values` has a row per unit, null where unknown. `units` gives each cell's row, or its two ends' rows."""
    units = units.reshape(len(units), -1).astype(np.int32)
    values = values.with_columns(pl.selectors.float().fill_nan(None))
    incomplete = values.select(pl.any_horizontal(pl.all().is_null())).to_series().to_numpy()
    missing = int(np.count_nonzero(incomplete[units].any(axis=1)))
    if missing == len(units) or missing > max_missing_share * len(units):
        return Absent(
            name,
            f"{missing:,} of {len(units):,} cells ({missing / len(units):.1%}) have no value, "
            f"and at most {max_missing_share:.0%} may be filled in.",
        )
    weights = np.bincount(units.ravel(), minlength=values.height)
    columns: dict[str, np.ndarray] = {}
    indicators: set[str] = set()
    for column in values:
        filled = column.fill_null(_typical(column, weights)) if column.has_nulls() else column
        if column.dtype.is_numeric():
            columns[column.name] = filled.cast(pl.Float64).to_numpy()
        else:
            one_hot = _indicators(name, filled, weights)
            columns |= one_hot
            indicators |= set(one_hot)
    table = np.column_stack(list(columns.values())).astype(np.float64)
    if not np.isfinite(table).all():
        raise PipelineError(f"The variable {name} has infinite values.")
    if indicators:
        encoding += "; a 0/1 indicator per category"
    return Variable(name, tuple(columns), table, units, level, encoding, frozenset(indicators), filled=missing)


def encode_cells(name: str, values: pl.DataFrame, encoding: str, max_missing_share: float = 0.05) -> Variable | Absent:
    """`values` has a row per cell. Equal rows are kept once."""
    distinct, units = distinct_rows(values)
    return encode(name, distinct, units, "cell", encoding, max_missing_share)


def by_day(variable: Variable | Absent, units_per_day: int) -> Variable | Absent:
    return replace(variable, units_per_day=units_per_day) if isinstance(variable, Variable) else variable


def distinct_rows(rows: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray]:
    """The distinct rows in order of appearance, and each row's position among them."""
    distinct = rows.unique(maintain_order=True)
    placed = rows.join(
        distinct.with_row_index("_unit"), on=rows.columns, how="left", nulls_equal=True, maintain_order="left"
    )
    return distinct, placed["_unit"].to_numpy()


def _typical(column: pl.Series, weights: np.ndarray) -> object:
    """The median over cells or, of categories, the commonest."""
    known = pl.DataFrame({"value": column, "weight": weights}).drop_nulls()
    if column.dtype.is_numeric():
        return float(np.median(np.repeat(known["value"].to_numpy(), known["weight"].to_numpy())))
    return known.group_by("value").sum().sort("weight", "value")["value"][-1]


def _indicators(name: str, column: pl.Series, weights: np.ndarray) -> dict[str, np.ndarray]:
    if column.dtype == pl.Boolean:
        return {column.name: column.to_numpy()}
    categories = column.filter(weights > 0).unique().sort()
    if len(categories) > MAX_CATEGORIES:
        raise PipelineError(
            f"The variable {name} has {len(categories):,} categories in {column.name}, and the limit is "
            f"{MAX_CATEGORIES}. Group them, or give numbers."
        )
    return {f"{column.name}={category}": (column == category).to_numpy() for category in categories}
