import json

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import odpipeline
from odpipeline.enrichment import refits
from odpipeline.enrichment.association import Association
from odpipeline.enrichment.evidence import verdict_of
from odpipeline.settings.evidence import Evidence
from odpipeline.warehouse.tables.mobility import CUT_COLUMNS
from odpipeline_tests.oracle import Oracle


@pytest.mark.parametrize(
    ("p_value", "agreeing", "verdict"),
    [(0.015, 5, "chance"), (0.01, 5, "stable"), (0.005, 4, "stable"), (0.005, 3, "fragile"), (1, 1, "chance")],
)
def test_the_verdict(p_value, agreeing, verdict):
    assert verdict_of(Association(0.5, 0.1, p_value), agreeing, Evidence())[0] == verdict


def test_each_seed_takes_the_same_step_on_the_same_columns(tiny):
    oracle, accepting = Oracle(tiny), dict.fromkeys(Oracle(tiny).candidates, 0)
    for seed in range(42, 47):
        expected = oracle.retaken(lambda matrix, seed=seed: odpipeline.characterise(matrix, oracle.k, seed=seed).labels)
        assert dict(tiny.sql(f"SELECT candidate, outcome FROM evidence_seeds WHERE seed = {seed}")) == expected
        accepting = {name: count + (expected[name] == "accepted") for name, count in accepting.items()}
    assert any(0 < count < 5 for count in accepting.values())
    assert tiny.sql("SELECT candidate, seeds_accepting, seeds_agreeing FROM evidence") == [
        (name, count, count if name in oracle.accepted else 5 - count) for name, count in accepting.items()
    ]


def test_the_variance_explained_is_the_references(tiny):
    explained = tiny.one("""
        WITH cells AS (
            SELECT duration_s, avg(duration_s) OVER (PARTITION BY label) AS fitted
            FROM epoch_labels JOIN od_tensor USING (month, cell_id)
            WHERE candidate = (SELECT reference FROM decision_record WHERE candidate = 'duration'))
        SELECT var_pop(fitted) / var_pop(duration_s) FROM cells""")
    assert tiny.one("SELECT explained_variance FROM evidence WHERE candidate = 'duration'") == pytest.approx(explained)


def test_verdicts_stand_beside_outcomes(tiny):
    verdicts = [("baseline", None), *tiny.sql("SELECT candidate, verdict FROM evidence")]
    assert len(verdicts) == 6
    assert tiny.sql("SELECT candidate, verdict FROM decisions") == verdicts
    assert tiny.sql("SELECT candidate, verdict FROM epoch_lineage") == verdicts
    epochs = json.loads(tiny.cli("lineage", "--month", "2025-05", "--json").output)["epochs"]
    assert [(epoch["candidate"], epoch.get("verdict")) for epoch in epochs] == verdicts


def test_its_settings_touch_no_decision_and_no_tree_is_rebuilt(tiny, monkeypatch):
    monkeypatch.setattr(refits, "summarise", None)
    tiny.add_settings("[evidence]\nseeds = 2\npermutations = 399")
    assert tiny.compute("decision_record") == []
    assert tiny.compute("evidence") == ["evidence"]
    assert tiny.sql("SELECT DISTINCT seeds, min(p_value) OVER () FROM evidence") == [(2, 1 / 400)]


def test_skipped_candidates_have_no_evidence_and_constant_ones_are_chance(tiny):
    tiny.write("flat.csv", "time,x\n2025-05-01 00:00,1\n")
    tiny.add_settings(
        '[enrichment]\ncandidates = ["absent", "flat"]\n[variables.absent]\npath = "flat.csv"\nkey = "time"\n'
        'values = ["x"]\n[variables.flat]\npath = "flat.csv"\nkey = "time"\nvalues = ["x"]\ndefault = 1'
    )
    tiny.compute("evidence")
    assert tiny.sql("SELECT outcome, verdict FROM decisions")[1:] == [("skipped", None), ("rejected_stage1", "chance")]


def test_an_unreachable_significance_is_refused(tiny):
    tiny.add_settings("[evidence]\nsignificance = 0.001")
    assert "Raise permutations" in tiny.refusal()


def test_the_handoff_figures_are_scikit_learns(tiny):
    tiny.add_settings('[tensor]\nstructure = "cuts"\n[enrichment]\ncandidates = []')
    tiny.compute("handoff")
    cells = tiny.frame("""
        SELECT od_tensor.*, m.label AS hdbscan, e.label AS baseline FROM od_tensor JOIN hdbscan_mask m USING (cell_id)
        JOIN epoch_labels e USING (cell_id) WHERE candidate = 'baseline'""")
    matrix = cells.select(CUT_COLUMNS).to_numpy().astype(float)
    matrix = matrix[:, matrix.std(axis=0) > 0]
    matrix /= matrix.std(axis=0)
    stored = tiny.frame("FROM handoff")
    assert stored["partition"].to_list() == ["hdbscan", "baseline"]
    for row in stored.iter_rows(named=True):
        labels = cells[row["partition"]].to_numpy()
        shares = np.unique(labels, return_counts=True)[1] / len(labels)
        expected = {
            "cells": cells.height,
            "silhouette": metrics.silhouette_score(matrix, labels),
            "davies_bouldin": metrics.davies_bouldin_score(matrix, labels),
            "calinski_harabasz": metrics.calinski_harabasz_score(matrix, labels),
            "entropy": -(shares * np.log(shares)).sum() / np.log(row["k"]),
            "ari": metrics.adjusted_rand_score(cells["hdbscan"], cells["baseline"]),
            "nmi": metrics.normalized_mutual_info_score(cells["hdbscan"], cells["baseline"]),
        }
        assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-5)


def test_the_comparison_of_discovery_settings_is_stored(tiny):
    tiny.add_settings("[discovery]\nmin_cluster_size = [50, 100, 90000]\nmin_samples = [8, 16]")
    tiny.compute("decision_record")
    comparison = tiny.frame("FROM discovery_comparison")
    [selected] = comparison.filter(pl.col("selected")).to_dicts()
    assert (comparison.height, selected["mean_rank"]) == (6, comparison["mean_rank"].min())
    assert tiny.sql("""
        SELECT max(label) + 1, avg((NOT retained)::INT), sum(trips * (NOT retained)::INT) / sum(trips)
        FROM hdbscan_mask JOIN od_tensor USING (cell_id)""")[0] == pytest.approx(
        (selected["k"], selected["excluded_share_of_cells"], selected["excluded_share_of_trips"])
    )
