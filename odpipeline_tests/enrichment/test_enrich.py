import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

import odpipeline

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
