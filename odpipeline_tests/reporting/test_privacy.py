"""What a month publishes, against a recount from its transitions."""

import re

import numpy as np
import openmatrix
import polars as pl
import pytest

PAIR = ["origin", "destination"]
LEAST = 16


def recount(journeys, *keys):
    rows = journeys.group_by(keys).agg(trips=pl.len(), devices=pl.col("device").n_unique())
    return {row[:-2]: row[-2:] for row in rows.iter_rows()}


def to_twenty(count):
    return max(20, (count + 10) // 20 * 20)


@pytest.fixture(scope="module")
def exported(finished):
    folder = finished.root / "data/exports/2025-05"
    totals = {(origin, dest): count for origin, dest, count in pl.read_csv(folder / "flows.csv").iter_rows()}
    zones = pl.read_csv(folder / "zones.csv")["sensor"].to_list()
    with openmatrix.open_file(folder / "matrices.omx") as file:
        matrices = {name[6:].replace("_", "-"): np.array(file[name]) for name in file.list_matrices()}
    by_period = {
        (zones[row], zones[column], period): matrix[row, column]
        for period, matrix in matrices.items()
        for row, column in np.argwhere(matrix)
    }
    return totals, by_period


def test_flows_are_exactly_the_pairs_with_enough_devices(journeys, exported):
    truth = recount(journeys, *PAIR)
    assert exported[0] == {pair: trips for pair, (trips, devices) in truth.items() if devices >= LEAST}
    assert 0 < len(exported[0]) < len(truth)


def test_matrix_entries_are_true_and_have_enough_devices(journeys, exported):
    truth = recount(journeys, *PAIR, "period")
    assert exported[1]
    assert all(truth[key][0] == trips and truth[key][1] >= LEAST for key, trips in exported[1].items())


def test_subtracting_the_matrices_from_the_totals_isolates_no_small_group(journeys, exported):
    totals, by_period = exported
    rest = journeys.filter(pl.Series([key not in by_period for key in journeys.select(*PAIR, "period").rows()]))
    remainders = {pair: devices for pair, (_, devices) in recount(rest, *PAIR).items() if pair in totals}
    assert min(remainders.values()) >= LEAST
    # Plain thresholding would have failed here, or the test would prove nothing.
    assert any(devices >= LEAST for _, devices in recount(rest, *PAIR, "period").values())


def test_the_report_says_how_much_is_withheld(finished, journeys, exported, page_of):
    withheld = journeys.height - sum(exported[0].values())
    pairs = len(recount(journeys, *PAIR)) - len(exported[0])
    row = re.search(r"Flows over the whole day</th>(.*?)</tr>", page_of(finished)[0]).group(1)
    assert re.findall(r">([\d,]+)<", row) == [str(len(exported[0])), str(to_twenty(pairs)), f"{withheld:,}"]


def test_the_map_has_exact_counts_only_where_the_exports_do(finished, journeys, exported, page_of):
    ids = pl.read_csv(finished.root / "data/exports/2025-05/zones.csv")["sensor"].to_list()
    published = {(*pair, "all"): trips for pair, trips in exported[0].items()} | exported[1]
    truth = recount(pl.concat([journeys, journeys.with_columns(period=pl.lit("all"))]), *PAIR, "period", "family")
    of_families = 0
    for view, content in page_of(finished)[1]["views"].items():
        period, family = view.split("|")
        for origin, destination, trips, excluded in content["flows"]:
            key = ids[origin], ids[destination], period
            assert family != "all" or published[key] == trips
            parts = [] if family == "all" else [(int(family), trips)]
            for part, count in parts + ([(0, excluded)] if excluded else []):
                true_trips, devices = truth[*key, part]
                assert (key in published, devices >= LEAST, count) == (True, True, to_twenty(true_trips))
                of_families += 1
    assert of_families > 10


def test_every_part_of_a_shown_profile_has_enough_devices(finished, journeys, page_of):
    clusters = pl.DataFrame(page_of(finished)[1]["clusters"], strict=False)
    assert not {"devices", "prototype_cell_id", "conditions"} & set(clusters.columns)
    sizes, bands = recount(journeys, "cluster"), recount(journeys.with_columns(pl.col("hour") // 3), "cluster", "hour")
    parts = {part: recount(journeys, "cluster", f"{part}_name") for part in ("origin", "destination", "pair")}
    named = 0
    for cluster in clusters.iter_rows(named=True):
        number = cluster["cluster"]
        assert (cluster["trips"], sizes[number,][1] >= LEAST) == (to_twenty(sizes[number,][0]), True)
        shares = [(bands[number, band], share) for band, share in enumerate(cluster["rhythm"]) if share]
        shares += [(parts[part][number, one["name"]], one["share"]) for part in parts for one in cluster[f"{part}s"]]
        for (trips, devices), share in shares:
            assert devices >= LEAST
            assert share == pytest.approx(to_twenty(trips) / cluster["trips"], abs=0.001)
        named += len(shares)
    assert named > 30


def test_no_cell_of_a_sparse_month_is_shown_as_a_prototype(finished, journeys, page_of):
    assert max(devices for _, devices in recount(journeys, "cell_id").values()) < LEAST
    assert set(page_of(finished)[1]["clusters"]["prototype"]) == {None}


@pytest.mark.parametrize(("by", "key"), [("origin", "origin_name"), ("hour", "hour")])
def test_excluded_shares_come_from_rounded_parts_with_enough_devices(finished, journeys, page_of, by, key):
    truth = recount(journeys.with_columns(excluded=pl.col("family") == 0), key, "excluded")
    rows = [row for row in page_of(finished)[1]["exclusion"] if row["by"] == by]
    assert len(rows) > 5
    for row in rows:
        label = int(row["label"]) if by == "hour" else row["label"]
        parts = [truth.get((label, excluded), (0, 0)) for excluded in (True, False)]
        out, kept = (to_twenty(trips) * (devices >= LEAST) for trips, devices in parts)
        assert row["of_trips"] == pytest.approx(out / (out + kept), abs=0.0051)


def test_a_threshold_above_the_month_withholds_everything(tiny, page_of):
    tiny.add_settings("[privacy]\nmin_devices = 100000")
    assert tiny.compute() == ["cluster_profiles", "month_comparison", "exports", "report"]
    markup, data = page_of(tiny)
    assert (data["views"], data["exclusion"], data["clusters"]["cluster"]) == ({}, [], [])
    assert (tiny.root / "data/exports/2025-05/flows.csv").read_text() == "origin,dest,count\n"
    assert "No flow is busy enough" in markup
    assert not any(name in markup for (name,) in tiny.sql("SELECT name FROM sensors"))


def test_a_low_threshold_shows_real_prototypes_and_a_threshold_of_one_everything(tiny, page_of):
    tiny.add_settings("[privacy]\nmin_devices = 2")
    tiny.compute("cluster_profiles")
    crowded = tiny.sql(
        """SELECT origins.name || ' → ' || destinations.name
                  || strftime(timezone('Europe/Madrid', slot_start), ', %a %-d %b %H:%M')
           FROM od_tensor JOIN sensors origins ON origins.sensor = origin
           JOIN sensors destinations ON destinations.sensor = destination WHERE devices >= 2"""
    )
    prototypes = tiny.sql(
        "SELECT regexp_replace(prototype, ', \\d+ min', '') FROM cluster_profiles WHERE prototype > ''"
    )
    assert prototypes and set(prototypes) <= set(crowded)

    tiny.edit("odpipeline.toml", "min_devices = 2", "min_devices = 1")
    tiny.compute()
    assert tiny.one("SELECT sum(withheld)::INT FROM suppression") == 0
    exact = tiny.sql("SELECT trips FROM cluster_profiles ORDER BY trips DESC")
    assert page_of(tiny)[1]["clusters"]["trips"] == [trips for (trips,) in exact]
