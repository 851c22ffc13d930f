import numpy as np
import polars as pl
import pytest

from odpipeline.enrichment.variable import Variable
from odpipeline.reporting import families, rules
from odpipeline.reporting.contrasts import contrasts
from odpipeline.reporting.disclosure import Census, Journeys
from odpipeline.reporting.flows import flow_tree
from odpipeline.reporting.profiles import Profiler
from odpipeline.reporting.prototypes import distances_to_centre
from odpipeline.reporting.traits import traits_of
from odpipeline.reporting.wording import Wording
from odpipeline.warehouse.tables.mobility import CUT_COLUMNS

NAMES = ["Central", "Docks", "Park"]
CELLS = 30_000


@pytest.fixture(scope="module")
def cells():
    random = np.random.default_rng(3)
    return pl.DataFrame(
        {
            "hour": random.integers(0, 24, CELLS),
            "weekend": random.integers(0, 2, CELLS),
            "duration_s": random.uniform(0, 1200, CELLS),
            "origin": random.integers(0, 3, CELLS),
            "destination": random.integers(0, 3, CELLS),
            "origin_north_km": random.uniform(-5, 5, CELLS),
            "rain_mm": random.uniform(0, 10, CELLS),
            **{name: random.integers(1, 10, CELLS) for name in CUT_COLUMNS},
        }
    ).with_columns(distance_m=pl.lit(None, pl.Float64))


def traits_with_rain(cells):
    rain = Variable("rain", ("rain_mm",), cells.select("rain_mm").to_numpy(), np.arange(CELLS)[:, None], "cell", "")
    return traits_of(cells, 3, [rain])


@pytest.mark.parametrize(
    ("planted", "rule", "name"),
    [
        (
            "hour BETWEEN 6 AND 8 AND duration_s < 480 AND origin = 0",
            "06:00-09:00, under 8 min, from Central",
            "Quick morning trips from Central",
        ),
        ("(hour >= 22 OR hour < 3) AND weekend = 1", "Sat-Sun, 22:00-03:00", "Weekend night trips"),
        ("trips_00_24 < 3 AND destination = 2", "to Park, pair has 1-2 trips that day", "Trips to Park on quiet pairs"),
        ("origin_north_km < -3", "starting 3 km or more south of centre", "Trips from the south"),
        ("rain_mm >= 8", "rain_mm 8 or more", "Trips, rain_mm 8 or more"),
    ],
)
def test_a_planted_rule_is_found_and_scores_perfectly(cells, planted, rule, name):
    labels = cells.select(pl.sql_expr(planted)).to_series().to_numpy().astype(np.int64)
    traits, held_out = traits_with_rain(cells), np.arange(CELLS) % 5 == 0
    learnt = rules.learn_rules(traits, labels, 2, ~held_out)
    words = Wording(traits, NAMES, NAMES).describe(learnt[1])
    assert (words["rule"], words["name"]) == (rule, name)
    assert [scores[1] for scores in rules.score_rules(traits, labels, learnt, held_out)] == [1, 1]


def test_a_rule_for_random_cells_is_seen_to_be_poor(cells):
    labels = np.random.default_rng(0).integers(0, 40, CELLS)
    traits, held_out = traits_with_rain(cells), np.arange(CELLS) % 5 == 0
    precision, _ = rules.score_rules(traits, labels, rules.learn_rules(traits, labels, 40, ~held_out), held_out)
    assert precision.mean() == pytest.approx(1 / 40, abs=0.005)


def test_a_rule_does_not_describe_one_device(cells):
    """One commuter makes most of a cluster's cells, and twenty strangers make it publishable."""
    commutes = ((cells["origin"] == 0) & (cells["hour"] == 7)).to_numpy()
    strangers = (cells["origin"] != 0).to_numpy() & (cells["hour"] > 12).to_numpy()
    cluster = commutes | (strangers & (strangers.cumsum() <= 20))
    rows = cells.with_columns(
        cell_id=np.arange(CELLS),
        cluster=cluster.astype(np.int64),
        pair=pl.col("origin") * 3 + pl.col("destination"),
        slot_start=pl.datetime(2025, 5, 1, time_zone="UTC"),
        **dict.fromkeys(["family", "trips", "devices", "period", "band", "off_centre"], pl.lit(1, pl.Int8)),
    )
    device = np.where(commutes, 0, np.arange(CELLS) + 1)
    order = np.argsort(device, kind="stable")
    census = Census(rows, Journeys(order, device[order]), 16)
    sensors = pl.DataFrame({"sensor": NAMES, "name": NAMES})
    profiler = Profiler(census, rows, traits_with_rain(cells), sensors, flow_tree(census), "UTC")
    profile = profiler.profiles(census.split(census.split(census.month, "family"), "cluster"), "band")
    profile = profile.row(1, named=True)
    assert (profile["shown"], profile["rule"]) == (True, "any cell")
    assert "Central" not in str(profile)


@pytest.mark.parametrize(
    ("place", "rule"),
    [
        ("origin = 0", "from Central, pair has 4 trips at 00-03 h"),
        ("origin = 0 AND destination = 1", "from Central, to Docks"),
    ],
)
def test_a_rule_counts_no_trips_in_part_of_a_known_pairs_day(cells, place, rule):
    labels = cells.select(pl.sql_expr(f"{place} AND trips_00_03 = 4")).to_series().to_numpy().astype(np.int64)
    traits = traits_with_rain(cells)
    learnt = rules.learn_rules(traits, labels, 2, np.ones(CELLS, dtype=bool))
    assert Wording(traits, NAMES, NAMES).describe(learnt[1])["rule"] == rule


def test_the_contrast_names_the_trait_that_differs(cells):
    labels = (cells["duration_s"] < 120).to_numpy().astype(np.int64)
    assert contrasts(traits_with_rain(cells), labels, 2) == [
        "Near the middle on every trait.",
        "Quicker than 95% of retained cells.",
    ]


def test_distances_to_the_centre_are_in_standardised_columns():
    values, labels = np.random.default_rng(1).normal(size=(60, 2)) * [1, 100], np.arange(60) % 3
    scaled = (values - values.mean(axis=0)) / values.std(axis=0)
    centres = np.array([scaled[labels == label].mean(axis=0) for label in range(3)])
    variable = Variable("x", ("a", "b"), values, np.arange(60)[:, None], "cell", "")
    assert distances_to_centre([variable], labels) == pytest.approx(((scaled - centres[labels]) ** 2).sum(axis=1))


def test_ten_thousand_clusters_fall_into_their_twelve_planted_families():
    random = np.random.default_rng(2)
    planted = random.integers(0, 12, 10_000)
    signature = np.column_stack([planted // 4, planted % 4]) * 3 + random.normal(0, 0.2, (10_000, 2))
    trips = planted + 1
    found = families.families_of(signature, np.ones(10_000), trips)
    assert len(set(zip(planted, found, strict=True))) == len(set(found)) == 12
    assert np.all(np.diff(np.bincount(found, trips)) <= 0)


def test_two_clusters_are_two_families_unless_they_are_alike():
    assert families.families_of(np.array([[0.0], [1]]), np.ones(2), np.array([1, 5])).tolist() == [1, 0]
    assert families.families_of(np.zeros((2, 1)), np.ones(2), np.ones(2)).tolist() == [0, 0]


def test_sizes_and_prototypes_match_the_last_accepted_epoch(finished, journeys):
    retained = journeys.drop_nulls("cluster")
    truth = retained.group_by("cluster").agg(pl.col("cell_id").n_unique(), pl.len(), pl.col("device").n_unique())
    assert set(finished.sql("SELECT cluster, cells, trips, devices FROM cluster_profiles")) == set(truth.rows())
    members = set(retained.select("cluster", "cell_id").rows())
    assert set(finished.sql("SELECT cluster, prototype_cell_id FROM cluster_profiles")) <= members
    summed = "SELECT family, count(*), sum(trips)::INT FROM cluster_profiles GROUP BY ALL ORDER BY ALL"
    assert finished.sql("SELECT family, clusters, trips FROM cluster_families") == finished.sql(summed)


def test_stored_rules_score_as_stated_on_every_fifth_cell(finished, journeys):
    held_out = finished.frame(
        """WITH places AS (
               SELECT sensor, radians(lat - median(lat) OVER ()) * 6371.0088 AS north,
                      radians(lon - median(lon) OVER ()) * cos(radians(median(lat) OVER ())) * 6371.0088 AS east
               FROM sensors)
           SELECT od_tensor.*, distance_m, hour(timezone('Europe/Madrid', slot_start)) AS hour,
                  (isodow(timezone('Europe/Madrid', slot_start)) > 5)::INT AS weekend,
                  a.north AS origin_north_km, a.east AS origin_east_km, sqrt(a.north^2 + a.east^2) AS origin_out_km,
                  b.north AS destination_north_km, b.east AS destination_east_km,
                  sqrt(b.north^2 + b.east^2) AS destination_out_km
           FROM od_tensor JOIN routes USING (origin, destination)
           JOIN places a ON a.sensor = origin JOIN places b ON b.sensor = destination WHERE cell_id % 5 = 0"""
    ).join(journeys.select("cell_id", "cluster").drop_nulls().unique(), on="cell_id")
    for cluster, conditions, *scores in finished.sql(
        "SELECT cluster, conditions, precision, recall FROM cluster_profiles"
    ):
        meeting = held_out
        for trait, low, high, sensor in (condition.values() for condition in conditions):
            sides = [
                pl.col(trait) >= (-np.inf if low is None else low),
                pl.col(trait) < (np.inf if high is None else high),
            ]
            wraps = None not in (low, high) and low > high
            inside = pl.any_horizontal(sides) if wraps else pl.all_horizontal(sides)
            meeting = meeting.filter(pl.col(trait) == sensor if sensor else inside)
        found = meeting.filter(cluster=cluster).height
        assert scores == pytest.approx([found / meeting.height, found / held_out.filter(cluster=cluster).height])
