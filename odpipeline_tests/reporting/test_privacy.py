"""What a run publishes, against a recount of its transitions."""

import json

import polars as pl
import pytest

from odpipeline.reporting.clusters import for_publication

PAIR = ("origin", "destination")


def to_five(trips):
    return 5 * round(trips / 5)


def recounted(journeys, *keys, shown=to_five):
    """The groups with 16 devices."""
    rows = journeys.group_by(keys).agg(trips=pl.len(), devices=pl.n_unique("device")).filter(pl.col("devices") >= 16)
    return {tuple(key): shown(trips) for *key, trips, _ in rows.rows()}


def keyed(city, query):
    return {tuple(key): value for *key, value in city.sql(query)}


def test_flows_are_those_with_enough_devices_exact_by_pair_and_rounded_by_period(finished, journeys):
    flows = keyed(finished, "SELECT origin, destination, period, trips FROM published_flows WHERE family IS NULL")
    pairs = {(*pair, "all"): trips for pair, trips in recounted(journeys, *PAIR, shown=int).items()}
    assert flows == pairs | recounted(journeys, *PAIR, "period")
    again = "SELECT origin, destination, family, trips FROM published_flows WHERE family > 0 AND period = 'all'"
    assert keyed(finished, again) == recounted(journeys, *PAIR, "family", shown=int)


@pytest.mark.parametrize(
    ("query", "keys"),
    [
        ("SELECT days, hour, trips FROM published_hours WHERE scope = 'city'", ("kind", "hour")),
        ("SELECT sensor, hour, trips FROM published_hours WHERE scope = 'origin'", ("origin", "hour")),
        ("SELECT sensor, hour, trips FROM published_hours WHERE scope = 'destination'", ("destination", "hour")),
        ("SELECT family, days, hour, trips FROM published_hours WHERE scope = 'family'", ("family", "kind", "hour")),
        ("SELECT day, trips FROM published_days WHERE trips > 0", ("day",)),
        ("SELECT family, trips FROM published_families WHERE trips > 0", ("family",)),
    ],
)
def test_finer_counts_are_rounded_and_have_enough_devices(finished, journeys, query, keys):
    assert keyed(finished, query) == recounted(journeys, *keys) != {}


@pytest.mark.parametrize(("end", "column"), [("origin", "trips_out"), ("destination", "trips_in")])
def test_a_places_total_is_of_all_its_pairs_or_of_the_published_ones(finished, journeys, end, column):
    of_published = journeys.filter(pl.n_unique("device").over(PAIR) >= 16)
    whole, part = recounted(journeys, end), recounted(of_published, end)
    shown = keyed(finished, f"SELECT sensor, {column} FROM published_places WHERE {column} > 0")
    assert len(shown) >= 10
    assert all(trips in (whole[place], part.get(place)) for place, trips in shown.items())


def test_the_withheld_share_is_stated(finished, journeys):
    said = json.loads((finished.root / "data/exports/2025-05/suppression.json").read_text())
    withheld = journeys.height - sum(recounted(journeys, *PAIR, shown=int).values())
    assert (said["pairs"]["withheld_trips"], said["pairs"]["withheld_share"]) == (withheld, withheld / journeys.height)
    assert said["periods"]["published_trips"] == sum(recounted(journeys, *PAIR, "period").values())


def test_clusters_have_their_true_sizes_and_leaders(finished, journeys):
    retained = journeys.drop_nulls("cluster")
    sizes = retained.group_by("cluster").agg(pl.n_unique("cell_id"), pl.len(), pl.n_unique("device")).sort("cluster")
    assert finished.sql("SELECT cluster, cells, trips, devices FROM cluster_profiles ORDER BY 1") == sizes.rows()

    shown = for_publication(finished.frame("FROM cluster_profiles"), 16)
    assert {(row["cluster"],): row["trips"] for row in shown.to_dicts()} == recounted(retained, "cluster")
    for part in ("origin", "destination", "pair"):
        true = recounted(retained, "cluster", f"{part}_name", shown=int)
        for cluster, whole, leaders in shown.select("cluster", "trips", f"{part}s").rows():
            busiest = sorted((trips for (own, _), trips in true.items() if own == cluster), reverse=True)[:3]
            assert [true[cluster, leader["name"]] for leader in leaders] == busiest
            assert [leader["share"] for leader in leaders] == pytest.approx(
                [to_five(n) / whole for n in busiest], abs=1e-3
            )
    bands = recounted(retained.with_columns(band=pl.col("hour") // 3), "cluster", "band")
    for cluster, rhythm in shown.select("cluster", "rhythm").drop_nulls().rows():
        assert [share is not None for share in rhythm] == [(cluster, band) in bands for band in range(8)]


def test_a_threshold_above_the_month_withholds_everything_and_a_threshold_of_one_nothing(tiny):
    tiny.add_settings("[privacy]\nmin_devices = 100000")
    assert {*tiny.compute()} == {"published_flows", "cluster_profiles", "month_comparison", "exports", "report"}
    assert_nothing_is_published(tiny)

    tiny.edit("odpipeline.toml", "min_devices = 100000", "min_devices = 1")
    tiny.compute("published_flows")
    trips = tiny.one("SELECT count(*) FROM transitions")
    assert tiny.sql("SELECT withheld, published_trips FROM suppression") == [(0, trips)] * 2
    assert tiny.one("SELECT sum(trips_out)::INT FROM published_places") == trips


def assert_nothing_is_published(city):
    for table in ("flows", "places", "hours", "unusual_days", "lasting_changes"):
        assert city.one(f"SELECT count(*) FROM published_{table}") == 0
    assert city.one("SELECT count(trips) FROM published_days") == 0
    assert city.sql("SELECT DISTINCT name, trips, share FROM published_families") == [(None, None, None)]
    assert city.one("SELECT count(*) FROM cluster_profiles WHERE published") == 0
    assert (city.root / "data/exports/2025-05/flows.csv").read_text() == "origin,dest,count\n"


def test_trips_with_a_device_column_count_people(city):
    rows = [
        f"card{number % 3},{'AB'[number % 2]},{'BA'[number % 2]},2025-05-{1 + number // 5:02} {8 + number % 5}:00,600"
        for number in range(150)
    ]
    city.write("data/raw/may.csv", "card,origin,destination,start,duration\n" + "\n".join(rows) + "\n")
    city.configure('kind = "trips"\ncolumns = { device = "card", duration = "duration" }').compute()
    assert city.one("SELECT count(*) FROM transitions") == 150
    assert_nothing_is_published(city)


def test_weighted_counts_and_round_trips_are_published_without_clusters(city):
    rows = [f"A,{end},2025-05-{day:02} 08:00,{count}" for day in (5, 6) for end, count in (("A", 10.125), ("B", 30.5))]
    city.write("data/raw/may.csv", "origin,destination,time,count\n" + "\n".join(rows) + "\n")
    city.configure('kind = "counts"', "[transitions]\nkeep_round_trips = true").compute()
    assert (city.root / "data/exports/2025-05/flows.csv").read_text() == "origin,dest,count\nA,A,20.25\nA,B,61.0\n"
    assert city.sql("SELECT trips FROM published_flows WHERE period = '06-12' AND family IS NULL") == [(20,), (60,)]
    assert city.one("SELECT count(*) FROM cluster_profiles") == 0
