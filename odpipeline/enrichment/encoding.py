"""Makes a variable from a table of values: categories become indicators, and gaps are filled or refused.

It uses NumPy and no polars query, because polars' threads do not survive a fork and `enrich` must.
"""

import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from odpipeline.clustering import distinct
from odpipeline.clustering.runtime import read_only
from odpipeline.enrichment.variable import Absent, Level, Variable
from odpipeline.feedback.errors import PipelineError

MAX_CATEGORIES = 100
_MISSING = np.finfo(np.float64).max  # Stands for NaN while rows are compared, since NaN equals nothing.


class Column(NamedTuple):
    numbers: np.ndarray
    """The values, or their positions among the categories. NaN where there is none."""
    categories: tuple[str, ...] | None = None
    is_flag: bool = False

    def take(self, rows: np.ndarray) -> Column:
        return self._replace(numbers=self.numbers[rows])


type Values = pl.DataFrame | Mapping[str, Column]


def as_column(values: Any) -> Column:
    """From a list, or a NumPy, pandas or polars column. Times and durations become seconds."""
    dtype = getattr(values, "dtype", None)
    if hasattr(values, "isna") and not (isinstance(dtype, np.dtype) and dtype.kind != "O"):
        values = np.where(values.isna(), np.array(None), np.asarray(values, dtype=object))
    elif isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if str(dtype) == "category" or array.dtype.kind in "US":
        return _categories(array.tolist())
    if array.dtype.kind == "O":
        return _from_objects(array.tolist())
    if array.dtype.kind in "mM":
        elapsed = array - np.datetime64(0, "s") if array.dtype.kind == "M" else array
        return Column(elapsed / np.timedelta64(1, "s"))
    if array.dtype.kind not in "biuf":
        raise PipelineError(f"Values must be numbers, text, flags or times, not {array.dtype}.")
    return Column(array.astype(np.float64, copy=False), is_flag=array.dtype.kind == "b")


def _from_objects(values: list[Any]) -> Column:
    values = [None if value != value else value for value in values]
    kinds = set(map(type, values)) - {type(None)}
    if all(issubclass(kind, Real | Decimal | np.bool_) for kind in kinds):
        return Column(np.array(values, np.float64), is_flag=kinds <= {bool, np.bool_})
    if all(issubclass(kind, date | time | timedelta) for kind in kinds):
        return Column(np.array([None if value is None else _seconds(value) for value in values], np.float64))
    return _categories(values)


def _seconds(value: date | time | timedelta) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, time):
        value = datetime.combine(date(1970, 1, 1), value)
    elif not isinstance(value, datetime):
        value = datetime.combine(value, time())
    return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()


def _categories(values: list[Any]) -> Column:
    """Spellings that differ only in case or spacing, such as Park and park, are one category, named by the first."""
    texts = [None if value is None else str(value) for value in values]
    first_spelling: dict[str, str] = {}
    names = {
        text: first_spelling.setdefault(" ".join(unicodedata.normalize("NFKC", text).casefold().split()), text.strip())
        for text in dict.fromkeys(texts)
        if text and not text.isspace()
    }
    positions = {name: position for position, name in enumerate(sorted(first_spelling.values()))}
    codes: dict[str | None, int] = {text: positions[name] for text, name in names.items()}
    return Column(np.array([codes.get(text) for text in texts], np.float64), tuple(positions))


def _columns(values: Values) -> Mapping[str, Column]:
    return {column.name: as_column(column) for column in values} if isinstance(values, pl.DataFrame) else values


def encode(
    name: str, values: Values, units: np.ndarray, level: Level, encoding: str, max_missing_share: float = 0.05
) -> Variable | Absent:
    """`values` has a row per unit. `units` gives each cell's row, or its two ends' rows."""
    given, units = _columns(values), units.reshape(len(units), -1).astype(np.int32, copy=False)
    incomplete = np.any([np.isnan(column.numbers) for column in given.values()], axis=0)
    missing = int(np.count_nonzero(incomplete[units].any(axis=1))) if incomplete.any() else 0
    if missing == len(units) or missing > max_missing_share * len(units):
        return Absent(
            name,
            f"{missing:,} of {len(units):,} cells ({missing / len(units):.1%}) have no value, "
            f"and at most {max_missing_share:.0%} may be filled in.",
        )
    weights = np.bincount(units.ravel(), minlength=len(incomplete))
    columns: dict[str, np.ndarray] = {}
    indicators: set[str] = set()
    for feature, column in given.items():
        gaps = np.isnan(column.numbers)
        filled = np.where(gaps, _typical(column, weights * ~gaps), column.numbers) if gaps.any() else column.numbers
        made = {feature: filled}
        if column.categories is not None:
            used = np.unique(filled[weights > 0]).astype(int)
            if len(used) > MAX_CATEGORIES:
                raise PipelineError(
                    f"The variable {name} has {len(used):,} categories in {feature}, and the limit is "
                    f"{MAX_CATEGORIES}. Group them, or give numbers."
                )
            made = {f"{feature}={column.categories[code]}": filled == code for code in used}
        if column.categories is not None or column.is_flag:
            indicators |= set(made)
        columns |= made
    table = np.column_stack(list(columns.values())).astype(np.float64, copy=False)
    if not np.isfinite(table).all():
        raise PipelineError(f"The variable {name} has infinite values.")
    if indicators:
        encoding += "; a 0/1 indicator per category"
    variable = Variable(name, tuple(columns), table, units, level, encoding, frozenset(indicators))
    return replace(variable, filled=missing, was_filled=incomplete if missing else None)


def encode_cells(name: str, values: Values, encoding: str, max_missing_share: float = 0.05) -> Variable | Absent:
    """`values` has a row per cell. Equal rows are kept once."""
    given = _columns(values)
    rows, units = _first_of_each(given)
    kept = {feature: column.take(rows) for feature, column in given.items()}
    return encode(name, kept, units, "cell", encoding, max_missing_share)


def without_repeats(rows: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray]:
    """The distinct rows in order of appearance, and each row's position among them."""
    first, positions = _first_of_each(_columns(rows))
    return rows[first], positions


def _first_of_each(columns: Mapping[str, Column]) -> tuple[np.ndarray, np.ndarray]:
    matrix = np.column_stack([column.numbers for column in columns.values()])
    matrix[np.isnan(matrix)] = _MISSING
    found = distinct.distinct_rows(read_only(matrix), None)
    return found.rows, found.point_of_row


def _typical(column: Column, cells: np.ndarray) -> float:
    """The median over the cells or, of categories and flags, the commonest."""
    known, cells = column.numbers[cells > 0], cells[cells > 0]
    if column.categories is None and not column.is_flag:
        return float(np.median(np.repeat(known, cells)))
    return float(np.bincount(known.astype(int), cells).argmax())
