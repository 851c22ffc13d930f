import numpy as np
import polars as pl
import pytest

from odpipeline.engine.context import ProductContext
from odpipeline.engine.step import Product
from odpipeline.steps.graph import open_workspace
from odpipeline.warehouse.manifest import Inputs
from odpipeline.warehouse.table import Column, Table, count, share, text
from odpipeline.warehouse.validation import CheckFailedError, telling_rows, typed, validate

TABLE = Table(
    "things",
    "",
    (
        text("place", ""),
        count("trips", ""),
        share("part", ""),
        share("maybe", "", nullable=True),
        Column("free", pl.Float64, ""),
        Column("kind", pl.String, "", one_of=("a", "c")),
    ),
)
ODD = [
    *((name, None) for name in TABLE.schema),
    ("trips", -1),
    ("kind", "b"),
    *((name, value) for name in ("part", "maybe", "free") for value in (-0.1, 1.1, float("nan"), float("inf"))),
]


def rows_with(rng, odd=()):
    columns = {name: rng.random(40).tolist() for name in ("part", "maybe", "free")}
    columns |= {name: rng.choice(["a", "c"], 40).tolist() for name in ("place", "kind")}
    columns["trips"] = rng.integers(0, 9, 40).tolist()
    for name, value in odd:
        columns[name][rng.integers(40)] = value
    return pl.DataFrame(columns).cast({"place": pl.Enum(["a", "c"])})


def is_valid(rows):
    try:
        validate(TABLE, rows)
    except CheckFailedError:
        return False
    return True


def test_the_telling_rows_get_the_verdict_of_all_the_rows():
    rng, verdicts = np.random.default_rng(0), []
    for odd in [[one] for one in ODD] + [[one, other] for one in ODD for other in ODD if one[0] == other[0] == "maybe"]:
        rows = typed(TABLE, rows_with(rng, odd))
        few = telling_rows(TABLE, rows)
        verdicts.append(is_valid(rows.cast(TABLE.schema)))
        assert (is_valid(few), few.height < 15) == (verdicts[-1], True), odd
    assert 3 < sum(verdicts) < len(verdicts) / 2


def test_a_repeated_key_is_refused():
    table = Table("keyed", "", (count("key", ""),), unique=("key",))
    with pytest.raises(CheckFailedError, match="keyed does not meet its schema"):
        validate(table, telling_rows(table, pl.DataFrame({"key": [0, 5, 5, 9]})))


def test_one_bad_row_in_a_middle_part_stores_nothing(tiny):
    rng, workspace = np.random.default_rng(0), open_workspace(tiny.root)
    product = Product("things", "", print, tables=[TABLE], reads=[])
    with (
        pytest.raises(CheckFailedError, match=r"things does not meet its schema.*trips"),
        ProductContext(workspace, product, {}, {}) as context,
    ):
        for odd in ([], [("trips", -1)], []):
            context.write(TABLE, rows_with(rng, odd))
        context.finish(Inputs.model_construct(), "run")
    assert not list(tiny.root.rglob("things-*.parquet"))
