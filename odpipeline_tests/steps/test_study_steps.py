import shutil
from itertools import permutations

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

import odpipeline
from odpipeline.clustering.kmeans import minibatch_kmeans
from odpipeline.enrichment import refits
from odpipeline.enrichment.studies.order import orders_of
from odpipeline.settings.evidence import Order
from odpipeline_tests.oracle import Oracle, scaled
from odpipeline_tests.support import City

STUDIES = [f"study_{name}" for name in ("shuffled", "order", "sensitivity", "ablation", "recursion")]
# A day's own cuts leave many cells excluded. Usual days leave few, or none.
CUTS = '[tensor]\nstructure = "cuts"'
THREE = ["coordinates", "duration", "day_period"]


@pytest.fixture(scope="module")
def studied_once(tiny_run_template, tmp_path_factory):
    city = City(shutil.copytree(tiny_run_template, tmp_path_factory.mktemp("studied") / "tiny"))
    city.add_settings(f"[enrichment]\ncandidates = {THREE}\n[studies.shuffled]\nseeds = [11, 22]")
    city.compute("decision_record")
    return city, city.cli("study")


@pytest.fixture
def studied(studied_once):
    return studied_once[0]


@pytest.fixture
def fits(monkeypatch):
    """The recipes that have been fitted."""
    made, fit = [], refits._partitions
    monkeypatch.setattr(refits, "_partitions", lambda recipes, *rest: made.extend(recipes) or fit(recipes, *rest))
    return made


def outcomes(city, table, where):
    return dict(city.sql(f"SELECT candidate, outcome FROM {table} WHERE position > 0 AND {where}"))


def test_the_command_prints_every_finding_whole_and_leaves_no_saved_fits(studied_once):
    city, finished = studied_once
    assert finished.code == 0, finished.output
    for name in STUDIES:
        assert city.facts(name)["summary"] in finished.output
    assert "…" not in finished.output[finished.output.index("study_shuffled for 2025-05") :]
    assert not list(city.root.glob("data/warehouse/*/_study*"))
    again = city.cli("study", "order", "--month", "2025-05").output
    assert "up to date" in again
    assert "study_order for" in again
    assert "study_shuffled for" not in again


def test_an_unknown_study_names_the_nearest(studied):
    assert "the nearest is 'shuffled'" in studied.cli("study", "shuffle").output


def test_a_plain_run_does_no_study(tiny):
    assert tiny.one("SELECT count(*) FROM order_summary") == 0


def test_controls_face_the_real_reference_and_chains_their_own(studied):
    compared = "candidate, reference, reference_entropy, reference_nmi"
    recorded = studied.sql(f"SELECT {compared}, entropy, outcome FROM decision_record WHERE position > 0")
    assert studied.sql(f"SELECT {compared}, entropy, outcome FROM shuffled_controls WHERE seed IS NULL") == recorded
    for seed in 11, 22:
        controls = studied.sql(f"SELECT {compared}, entropy FROM shuffled_controls WHERE seed = {seed}")
        assert [row[:4] for row in controls] == [row[:4] for row in recorded]
        assert all(ours[4] != real[4] for ours, real in zip(controls, recorded, strict=True))
        reference, *steps = studied.frame(f"FROM shuffled_chains WHERE seed = {seed}").to_dicts()
        assert steps[0]["entropy"] == controls[0][4]
        for step in steps:
            assert (step["reference"], step["reference_entropy"]) == (reference["candidate"], reference["entropy"])
            reference = step if step["outcome"] == "accepted" else reference
    assert studied.sql("""
        SELECT candidate, entropy_low, diversity_high, shuffles, shuffles_accepted FROM shuffled_summary
        ORDER BY 1""") == studied.sql("""
        SELECT candidate, min(entropy), max(diversity), count(*), count_if(outcome = 'accepted')::INT
        FROM shuffled_controls WHERE seed IS NOT NULL GROUP BY 1 ORDER BY 1""")


def test_every_order_is_the_chain_taken_in_that_order(studied):
    oracle, counts = Oracle(studied), {}
    for number, order in enumerate(permutations(THREE)):
        expected, kept = oracle.chain(order), []
        assert list(outcomes(studied, "order_decisions", f"order_id = {number}").items()) == list(expected.items())
        for name, outcome in expected.items():
            counts.setdefault((name, frozenset(kept)), []).append(outcome == "accepted")
            kept += [name] * (outcome == "accepted")
    contexts = studied.sql("SELECT candidate, after, orders, accepted FROM order_contexts")
    assert {(name, frozenset(after)): rest for name, after, *rest in contexts} == {
        context: [len(turns), sum(turns)] for context, turns in counts.items()
    }
    assert studied.sql("SELECT candidate, orders, accepted FROM order_summary") == [
        (name, 6, sum(sum(turns) for (ours, _), turns in counts.items() if ours == name)) for name in THREE
    ]


def test_many_orders_are_a_seeded_sample_that_starts_with_the_configured_one():
    sample = orders_of("abcdefghijklmnopqrstuvwxy", Order(max_orders=30))
    assert (len(set(sample)), "".join(sample[0])) == (30, "abcdefghijklmnopqrstuvwxy")
    assert sample == orders_of(sample[0], Order(max_orders=30)) != orders_of(sample[0], Order(max_orders=30, seed=1))


def test_an_interrupted_study_resumes_and_fits_each_set_once(tiny, fits, monkeypatch):
    tiny.add_settings("[studies.order]\nmax_orders = 8")
    tiny.compute("study_order")
    whole, needed = tiny.frame("FROM order_decisions"), list(fits)
    assert len({recipe.candidates for recipe in needed}) == len(needed) > 4
    fit = refits._partitions

    def interrupted(*arguments):
        if len(fits) == 3:
            raise KeyboardInterrupt
        return fit(*arguments)

    def interrupt():
        fits.clear()
        with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
            patched.setattr(refits, "_partitions", interrupted)
            tiny.materialise("study_order")
        tiny.compute("decision_record")

    interrupt()
    tiny.materialise("study_order")
    assert fits == needed
    assert tiny.frame("FROM order_decisions").equals(whole)

    interrupt()
    next(tiny.root.glob("data/warehouse/*/_study_order_fits/*/*.npy")).write_bytes(b"")
    tiny.edit("odpipeline.toml", "max_orders = 8", "max_orders = 8\n[characterisation]\nn_init = 1")
    fits.clear()
    tiny.compute("study_order")
    assert {recipe.options.n_init for recipe in fits} == {1}
    assert not list(tiny.root.glob("data/warehouse/*/_study*"))


def test_other_thresholds_and_k_give_the_decisions_of_a_chain_run_so(studied):
    oracle = Oracle(studied)
    tried = studied.sql("SELECT setting, value, decisions_changed FROM sensitivity_summary WHERE accepted IS NOT NULL")
    assert [value for _, value, _ in tried] == [0.05, 0.2, oracle.k // 2, oracle.k * 2]
    for setting, value, changed in tried:
        expected = oracle.chain(THREE, **{setting: int(value) if setting == "k" else value})
        assert outcomes(studied, "sensitivity_decisions", f"setting = '{setting}' AND value = {value}") == expected
        assert changed == sum((expected[name] == "accepted") != (name in oracle.accepted) for name in THREE)


def test_other_hdbscan_settings_are_compared_with_the_mask(studied):
    ours = studied.frame("FROM hdbscan_mask ORDER BY cell_id")["label"].to_numpy()
    rows, matrix = studied.frame("FROM sensitivity_mask").to_dicts(), scaled(studied, "structure", "true")
    assert [row["value"] for row in rows] == [50, 200, 8, 32, 0.05, 0.2]
    for row in rows:
        found = odpipeline.discover(matrix, **{row["setting"]: row[row["setting"]]})
        both = (found.labels >= 0) & (ours >= 0)
        assert (row["k"], row["cells_changed"], row["ari"]) == pytest.approx(
            (found.k, np.mean((found.labels >= 0) != (ours >= 0)), adjusted_rand_score(ours[both], found.labels[both]))
        )


def test_the_ablation_clusters_every_representation_directly(studied):
    oracle = Oracle(studied)
    expected = oracle.retaken(lambda matrix: minibatch_kmeans(matrix, oracle.k).labels)
    assert dict(studied.sql("SELECT candidate, standalone_outcome FROM ablation_summary")) == {
        "baseline": "baseline",
        **expected,
    }
    ours = studied.frame("FROM epoch_labels WHERE candidate = 'baseline' ORDER BY cell_id")["label"]
    agreement = normalized_mutual_info_score(ours, minibatch_kmeans(oracle.matrix([]), oracle.k).labels)
    assert studied.sql("SELECT agreement FROM ablation_summary")[0][0] == pytest.approx(agreement)
    assert studied.one("SELECT count(*) FROM ablation_costs WHERE seconds > 0") == 4


def test_recursion_labels_only_excluded_cells_as_discovery_on_them_does(tiny):
    tiny.add_settings(f"{CUTS}\n[studies.recursion]\nmin_cluster_size = 50")
    tiny.compute("study_recursion")
    cells = tiny.frame("""
        SELECT od_tensor.*, retained, depth FROM od_tensor JOIN hdbscan_mask USING (cell_id)
        LEFT JOIN recursion_labels USING (cell_id) ORDER BY cell_id""")
    assert cells.filter("retained")["depth"].count() == 0
    excluded = cells.filter(~pl.col("retained"))
    found = odpipeline.discover(scaled(tiny, "structure", "NOT retained"), 50)
    assert np.array_equal(found.labels >= 0, excluded["depth"].eq_missing(1))
    rounds = tiny.frame("FROM recursion_summary")
    assert rounds.select("cells", "k").row(0) == (excluded.height, found.k)
    largest = np.bincount(found.labels[found.labels >= 0]).max() / excluded.height
    assert rounds["largest_group_share"][0] == pytest.approx(largest)
    assert rounds["excluded_share_of_cells"][-1] == pytest.approx(excluded["depth"].null_count() / cells.height)


@pytest.mark.parametrize(
    ("setting", "stopped", "deepest"),
    [
        ("min_cluster_size = 50\nmax_depth = 1", "max_depth", 1),
        ("min_cluster_size = 50\nmin_recovered_share = 0.99", "min_recovered_share", None),
        ("min_cluster_size = 5000", "too few cells", None),
        ("min_cluster_size = 300", "fewer than two groups", None),
    ],
)
def test_each_part_of_the_stopping_rule(tiny, setting, stopped, deepest):
    tiny.add_settings(CUTS)
    tiny.compute("hdbscan_mask")
    tiny.add_settings(f"[studies.recursion]\n{setting}")
    assert tiny.compute("study_recursion") == ["study_recursion"]
    assert stopped in tiny.one("SELECT stopped FROM recursion_summary")
    assert tiny.one("SELECT max(depth) FROM recursion_labels") == deepest
    assert tiny.plan("hdbscan_mask") == {}


def test_a_month_without_excluded_cells_has_nothing_to_recover(tiny):
    tiny.add_settings("[discovery]\ncluster_selection_epsilon = 100\nmin_cluster_size = 2\nmin_samples = 1")
    tiny.compute("study_recursion")
    assert tiny.one("SELECT bool_and(retained) FROM hdbscan_mask")
    assert "nothing to recover" in tiny.facts("study_recursion")["summary"]


def test_a_month_without_candidates_can_be_weighed_and_studied(tiny):
    tiny.add_settings("[enrichment]\ncandidates = []")
    tiny.compute("evidence")
    tiny.materialise(*STUDIES)
    assert tiny.one("SELECT count(*) FROM evidence") == 0
    assert "nothing to compare" in tiny.facts("study_order")["summary"]
