"""The documented examples, on the unedited public data."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import entropy
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from odpipeline_tests.support import SHARED_DATA, needs_real_data

pytestmark = needs_real_data


def labels(city, candidate, month):
    query = f"SELECT label FROM epoch_labels WHERE candidate = '{candidate}' AND month = '{month}' ORDER BY cell_id"
    return city.frame(query)["label"].to_numpy()


def assert_record_follows_from_labels(city, month):
    """Replays the rule with SciPy and scikit-learn alone."""
    k = city.one(f"SELECT count(DISTINCT label) FROM hdbscan_mask WHERE retained AND month = '{month}'")
    reference, bar, epochs = None, None, 0
    for row in city.frame(
        f"FROM decision_record WHERE month = '{month}' AND outcome != 'skipped' ORDER BY position"
    ).to_dicts():
        ours = labels(city, row["candidate"], month)
        shares = np.unique(ours, return_counts=True)[1] / len(ours)
        indicators = (entropy(shares) / np.log(k), (1 - (shares**2).sum()) / (1 - 1 / k))
        outcome, nmi = "baseline", None
        if reference is not None:
            outcome = "rejected_stage1"
            if indicators[0] > reference[1][0] and indicators[1] > reference[1][1]:
                nmi = normalized_mutual_info_score(reference[2], ours)
                outcome = "accepted" if bar is None or nmi >= bar else "rejected_stage2"
        is_epoch = outcome in ("baseline", "accepted")
        assert (row["k"], row["k_occupied"], row["outcome"]) == (k, len(shares), outcome)
        assert (row["epoch"], row["reference"]) == (epochs if is_epoch else None, reference and reference[0])
        assert (row["entropy"], row["diversity"], row["nmi"]) == pytest.approx((*indicators, nmi), abs=1e-9)
        if is_epoch:
            reference, bar, epochs = (row["candidate"], indicators, ours), nmi, epochs + 1


def edinburgh_in_october(city):
    city.use_example("edinburgh")
    city.edit("odpipeline.toml", "input/*.csv", "input/2019-10.csv")
    city.edit("odpipeline.toml", '"2019-09"', '"2019-10"')


def test_edinburgh_in_october_through_the_command(city):
    edinburgh_in_october(city)
    finished = city.shell("run")
    assert finished.code == 0, finished.output
    assert city.sql("SELECT (SELECT count(*) FROM transitions), (SELECT count(*) FROM od_tensor)") == [(11_760, 10_526)]
    assert sum(city.dropped().values()) == 12_475 - 11_760
    assert city.sql("SELECT candidate FROM decision_record WHERE outcome = 'skipped'") == [("route_distance",)]
    assert_record_follows_from_labels(city, "2019-10")


def test_the_reference_engine_finds_much_the_same_population(city):
    edinburgh_in_october(city)
    city.compute("hdbscan_mask")
    ours = city.frame("SELECT label FROM hdbscan_mask")["label"]
    city.edit("odpipeline.toml", "[source]", 'engine = "reference"\n[enrichment]\ncandidates = ["duration"]\n[source]')
    assert city.compute("decision_record")[0] == "hdbscan_mask"
    assert adjusted_rand_score(ours, city.frame("SELECT label FROM hdbscan_mask")["label"]) > 0.85
    assert_record_follows_from_labels(city, "2019-10")


def test_edinburgh_for_three_months(city):
    city.use_example("edinburgh")
    months = ["2019-09", "2019-10", "2019-11"]
    for month in months:
        city.compute("decision_record", month)
        assert_record_follows_from_labels(city, month)
    raw_rows = pl.scan_csv(SHARED_DATA / "edinburgh/*.csv", infer_schema=False).select(pl.len()).collect().item()
    assert city.one("SELECT count(*) FROM transitions") + sum(city.dropped().values()) == raw_rows


def test_helsinki_with_routes_weather_and_day_type(city):
    city.use_example("helsinki").compute("decision_record")
    assert city.sql("SELECT count(*), count(entropy) FROM decision_record") == [(8, 8)]
    assert_record_follows_from_labels(city, "2016-10")
    assert city.one("SELECT count(*) FROM transitions") + sum(city.dropped().values()) == 35_879
    assert "Kauppatori" in city.facts("detections")["unknown_sensor_ids"]
    temperature = city.one("SELECT mean FROM variable_columns WHERE feature = 'temperature_c'")
    assert 4 < temperature < 9


def run_to_a_report(city, name, month):
    finished = city.use_example(name).cli("run")
    assert finished.code == 0, finished.output
    assert city.sql("SELECT DISTINCT month FROM od_tensor") == [(month,)]
    return (city.root / f"data/reports/{month}.html").read_text(encoding="utf-8")


def test_bengalurus_counts_reach_a_report(city):
    assert "Majestic" in run_to_a_report(city, "bengaluru", "2025-08")
    assert city.sql("SELECT count(*), sum(trips)::INT FROM od_tensor") == [(1_258_368, 12_011_195)]
    assert city.one("SELECT count(*) FROM sensors") == 83


def test_new_yorks_taxis_reach_a_report_through_their_shapefile(city):
    assert "East Harlem North" in run_to_a_report(city, "nyc-taxi", "2025-11")
    start, ends = pl.col("lpep_pickup_datetime"), pl.col("PULocationID", "DOLocationID")
    rows = pl.read_parquet(SHARED_DATA / "nyc-taxi/green_tripdata_*.parquet").filter(start.dt.month() == 11)
    journeys = rows.filter(
        pl.all_horizontal(~ends.is_in([57, 104, 105, 264, 265])),
        pl.col("PULocationID") != pl.col("DOLocationID"),
        (pl.col("lpep_dropoff_datetime") - start).dt.total_seconds().is_between(0, 180 * 60),
    )
    trips = city.one("SELECT sum(trips) FROM od_tensor")
    # A few trips on the night that the clocks go back seem to end before they start.
    assert journeys.height <= trips <= journeys.height + 10
    assert trips + sum(city.dropped().values()) == rows.height
    airport = city.sql("SELECT name, round(lat, 2), round(lon, 2) FROM sensors WHERE sensor = '132'")
    assert airport == [("JFK Airport", 40.65, -73.79)]


def test_hokuriku_without_its_sensor_table_is_a_warning(city):
    settings = (city.use_example("hokuriku").root / "odpipeline.toml").read_text(encoding="utf-8")
    city.write("odpipeline.toml", settings.partition("[sensors]")[0])
    assert "identifiers shared by many devices" in city.cli("run", "--until", "transitions").output


def test_hokuriku_is_read_and_then_stopped(city):
    finished = city.use_example("hokuriku").shell("run")
    assert finished.code == 1 and "are not single devices" in finished.output and "Traceback" not in finished.output
    assert city.sql("SELECT rows_in, rows_kept FROM row_counts") == [(295_093, 137_388)]
    assert city.one("SELECT count(DISTINCT sensor) FROM detections") == 57
    assert city.one("SELECT count(*) FROM transitions") == 0
    written = [
        path for folder in ("data", "dagster_home") for path in (city.root / folder).rglob("*") if path.is_file()
    ]
    assert "id0003" not in finished.output and not any(b"id0003" in path.read_bytes() for path in written)
