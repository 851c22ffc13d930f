import subprocess
import sys
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

import odpipeline
from odpipeline.enrichment.encoding import as_column
from odpipeline.enrichment.variable import standardised

RNG = np.random.default_rng(0)
GROUP = np.repeat(np.arange(4), [900, 300, 200, 200])
STRUCTURE = np.array([[0, 0], [9, 0], [0, 9], [9, 9]])[GROUP] + RNG.normal(0, 0.3, (len(GROUP), 2))
SPLITS_THE_LARGEST = np.where(GROUP == 0, RNG.choice([-1.0, 1.0], len(GROUP)), 0)


def test_the_whole_method_on_a_table():
    patchy = np.where(np.arange(len(GROUP)) % 10 == 0, np.nan, 1.0)
    candidates = {"constant": np.ones(len(GROUP)), "patchy": patchy, "absent": None, "side": SPLITS_THE_LARGEST}
    result = odpipeline.enrich(STRUCTURE, candidates)
    assert result.k == 4 and adjusted_rand_score(GROUP[result.retained], result.mask[result.retained]) == 1
    assert result.decisions["outcome"].to_list()[:4] == ["baseline", "rejected_stage1", "skipped", "skipped"]
    assert list(result.epoch_labels) == ["baseline", "constant", "side"]
    last = result.decisions.drop_nulls("epoch")["candidate"][-1]
    assert np.array_equal(result.labels[result.retained], result.epoch_labels[last])


def test_units_and_containers_do_not_matter():
    plain = odpipeline.enrich(STRUCTURE, {"side": SPLITS_THE_LARGEST})
    nearly_constant = 1e9 + RNG.normal(0, 1e-6, len(GROUP))
    frame = pl.DataFrame({"a": STRUCTURE[:, 0] * 1024, "b": STRUCTURE[:, 1], "c": nearly_constant})
    scaled = odpipeline.enrich(frame, pl.DataFrame({"side": SPLITS_THE_LARGEST * 4}))
    assert np.array_equal(plain.labels, scaled.labels)
    assert scaled.decisions["features"].to_list() == [["a", "b"], ["a", "b", "side"]]


def test_text_becomes_indicators():
    result = odpipeline.enrich(STRUCTURE, {"kind": np.where(SPLITS_THE_LARGEST > 0, "up", "down")}, threshold=0.2)
    assert result.decisions["features"][1].to_list()[2:] == ["kind=down", "kind=up"]


@pytest.mark.parametrize(
    ("structure", "candidates", "options", "words"),
    [
        (STRUCTURE, {"x": [1, 2]}, {}, "has 2 rows"),
        (STRUCTURE * np.nan, {}, {}, "missing values"),
        (STRUCTURE, {"x": np.full(len(GROUP), np.inf)}, {}, "infinite"),
        (STRUCTURE[:50], {}, {}, "min_cluster_size"),
        (np.ones((500, 2)), {}, {}, "fewer than 2 clusters"),
        (STRUCTURE, {}, {"treshold": 1}, "treshold"),
        (np.empty((0, 2)), {}, {}, "empty"),
    ],
)
def test_refusals(structure, candidates, options, words):
    with pytest.raises(odpipeline.PipelineError, match=words):
        odpipeline.enrich(structure, candidates, **options)


def test_the_api_does_not_import_dagster():
    code = "import sys; from odpipeline import characterise, discover, enrich; sys.exit('dagster' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_spellings_of_a_category_are_one():
    uses = np.where(GROUP == 0, RNG.choice(["Park", "park", " PARK"], len(GROUP)), "shops")
    uses[0] = "Park"
    assert odpipeline.enrich(STRUCTURE, {"use": uses}).decisions["features"][1][2:].to_list() == [
        "use=Park",
        "use=shops",
    ]


def test_a_pandas_frame_with_categories_and_times():
    frame = pd.DataFrame(
        {"zone": pd.Categorical(GROUP % 2), "when": pd.Timestamp("2025-05-01") + pd.to_timedelta(GROUP, "h")}
    )
    result = odpipeline.enrich(pd.DataFrame(STRUCTURE), frame)
    plain = odpipeline.enrich(STRUCTURE, {"zone": (GROUP % 2).astype(str), "when": GROUP})
    assert result.decisions["features"][1].to_list() == ["0", "1", "zone=0", "zone=1"]
    assert result.decisions.drop("features").equals(plain.decisions.drop("features"))


@pytest.mark.parametrize(
    ("values", "numbers", "categories"),
    [
        (pd.Series(["b", None, "a"], dtype="category"), [1, None, 0], ("a", "b")),
        (pd.Series(["b", None, "a"]), [1, None, 0], ("a", "b")),
        (pl.Series(["b", None, "a"], dtype=pl.Categorical), [1, None, 0], ("a", "b")),
        (["b", np.nan, " ", 3], [1, None, None, 0], ("3", "b")),
        (pd.Series([4, None], dtype="Int64"), [4, None], None),
        (pd.Series([True, None], dtype="boolean"), [1, None], None),
        (pl.Series([True, None]), [1, None], None),
        (np.ma.masked_equal([4, 5], 5), [4, None], None),
        (pd.Series(pd.to_datetime(["1970-01-01 02:00+01:00", None])), [3600, None], None),
        (pd.Series(pd.to_datetime(["1970-01-01 01:00", None])), [3600, None], None),
        (pl.Series([date(1970, 1, 2), None]), [86400, None], None),
        ([date(1970, 1, 2), None], [86400, None], None),
        (pl.Series([timedelta(minutes=1), None]), [60, None], None),
    ],
)
def test_columns_of_every_kind(values, numbers, categories):
    column = as_column(values)
    np.testing.assert_array_equal(column.numbers, np.array(numbers, float))
    assert column.categories == categories


@pytest.mark.parametrize("unit", [1, 0.1, np.float32(1 / 3)])
def test_the_last_bit_changes_nothing(unit):
    rng = np.random.default_rng(1)
    counts, hours = 1 + rng.poisson(rng.lognormal(0, 0.7, (4000, 1)), (4000, 4)), rng.integers(1, 25, 4000)
    exact = [(values.astype(np.float32) * unit).astype(float) for values in (counts, hours)]
    nudged = [np.nextafter(values, values + rng.integers(-1, 2, values.shape)) for values in exact]
    first, second = (odpipeline.enrich(x, {"hour": hour}, min_cluster_size=20) for x, hour in (exact, nudged))
    assert first.k > 10
    assert np.array_equal(first.mask, second.mask) and first.decisions.equals(second.decisions)


def test_equally_spaced_counts_stay_exactly_so():
    counts = np.arange(1000.0)
    scaled = standardised(counts, 3.7, 12.3)
    assert len(set(np.diff(scaled))) == 1
    assert scaled == pytest.approx((counts - 3.7) / 12.3, rel=2e-6, abs=2e-6)


def test_a_forked_process_can_enrich_and_use_polars():
    code = """
import os, signal, numpy as np, polars as pl, odpipeline
x = pl.DataFrame({"a": np.repeat([0.0, 5, 9], 200), "b": np.arange(600.0) % 7})
candidates = {"kind": pl.Series(["a", "b"] * 300), "patchy": [None, *range(599)]}
def enrich():
    return odpipeline.enrich(x, candidates, min_cluster_size=[20, 50]).decisions
def in_a_child(work):
    if not (child := os.fork()):
        signal.alarm(60)
        work()
        os._exit(0)
    print(os.waitpid(child, 0)[1])
decisions = enrich()
in_a_child(lambda: enrich().group_by("outcome").len())
decisions.group_by("outcome").len()
in_a_child(enrich)
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "0\n0\n"
