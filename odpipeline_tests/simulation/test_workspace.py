import tomllib

import duckdb
import polars as pl
import pytest

from odpipeline.feedback.errors import PipelineError
from odpipeline.simulation.scoring import score
from odpipeline.simulation.workspace import simulate
from odpipeline.spacetime.geography import distance_m

MOVE = ["origin", "destination", "departed_at", "arrived_at"]


def detections(folder):
    return pl.read_csv(folder / "data/raw/*.csv", include_file_paths="file").with_columns(
        seen_at=pl.col("time").str.to_datetime("%Y-%m-%dT%H:%M:%S%:z")
    )


def journeys(folder):
    return pl.read_parquet(folder / "data/true_journeys.parquet")


def plain_transitions(folder):
    """Every change of sensor within an hour, with no other cleaning."""
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'UTC'")
        return database.sql(
            """SELECT lag(sensor) OVER w AS origin, sensor AS destination,
                      lag(time) OVER w AS departed_at, time AS arrived_at
               FROM read_csv(?) WINDOW w AS (PARTITION BY device ORDER BY time)
               QUALIFY origin <> destination AND arrived_at - departed_at <= INTERVAL 60 MINUTE""",
            params=[str(folder / "data/raw/*.csv")],
        ).pl()


@pytest.fixture(scope="module")
def city(tmp_path_factory):
    """Two months, with the clocks going back in the first."""
    folder = tmp_path_factory.mktemp("city")
    return folder, simulate(folder, "demo", first_month="2025-10", months=2, detections=60_000)


def test_observable_journeys_are_exactly_the_changes_of_sensor(city):
    folder, counts = city
    true = journeys(folder)
    assert plain_transitions(folder).sort(MOVE).equals(true.filter("observable").select(MOVE).sort(MOVE))
    assert counts == (30, 61, len(detections(folder)), len(true))
    assert counts.detections == pytest.approx(120_000, rel=0.01)


def test_each_file_holds_its_local_day_in_time_order(city):
    seen = detections(city[0])
    assert seen["seen_at"].is_sorted()
    assert (seen["file"].str.slice(-14, 10) == seen["time"].str.head(10)).all()
    assert set(seen["time"].str.tail(6)) == {"+02:00", "+01:00"}
    assert seen["device"].str.contains("^[0-9a-f][26ae](:[0-9a-f]{2}){5}$").all()


def test_the_city_has_the_habits_and_gaps_of_a_real_one(city):
    true, seen = journeys(city[0]), detections(city[0])
    departs, arrives = (true[end].dt.convert_time_zone("Europe/Madrid") for end in MOVE[2:])
    weekday = departs.dt.weekday() <= 5
    assert weekday.mean() > 0.75
    assert (departs.filter(weekday).dt.hour() == 8).mean() > 1.5 * (departs.filter(~weekday).dt.hour() == 8).mean()
    assert (departs.dt.day() != arrives.dt.day()).any()
    assert 0.02 < (true["missed_stops"] > 0).mean() < 0.1
    assert 0.02 < (~true["same_identifier"]).mean() < 0.1
    assert seen.is_duplicated().any()
    assert seen.group_by("device").agg(pl.col("file").n_unique())["file"].max() > 30


def test_routes_cover_every_pair_and_no_journey_trips_a_cleaning_rule(city):
    folder, _ = city
    sensors = pl.read_csv(folder / "data/sensors.csv")
    routes = (
        pl.read_csv(folder / "data/routes.csv")
        .join(sensors, left_on="origin", right_on="sensor")
        .join(sensors, left_on="destination", right_on="sensor")
    )
    assert len(routes) == 30 * 29
    assert sensors["name"].n_unique() == 30
    assert (routes["distance_m"].to_numpy() > distance_m(*routes["lat", "lon", "lat_right", "lon_right"])).all()
    moves = journeys(folder).join(routes, on=MOVE[:2])
    seconds = (moves["arrived_at"] - moves["departed_at"]).dt.total_seconds()
    assert seconds.min() > 120
    assert (moves["distance_m"] / seconds).max() * 3.6 < 100
    assert moves["distance_m"].median() < routes["distance_m"].median() / 2


def test_journeys_cross_the_end_of_a_month_but_not_of_the_simulation(tmp_path):
    simulate(tmp_path, "tiny", first_month="2024-12", months=2, detections=150_000)
    departs, arrives = (journeys(tmp_path)[end].dt.convert_time_zone("Europe/Madrid") for end in MOVE[2:])
    assert ((departs.dt.year() == 2024) & (arrives.dt.year() == 2025)).any()
    assert set(arrives.dt.month()) == {12, 1}
    assert tomllib.loads((tmp_path / "odpipeline.toml").read_text())["first_month"] == "2024-12"


def test_the_seed_decides_every_byte(tmp_path):
    def written(name, seed):
        simulate(tmp_path / name, "tiny", seed=seed, first_month="2025-03", faults=True)
        return [path.read_bytes() for path in sorted((tmp_path / name).rglob("*.csv"))]

    assert written("first", 5) == written("again", 5) != written("other", 6)


def test_faults_spoil_the_record_but_not_the_journeys(city, tmp_path):
    simulate(tmp_path, "demo", first_month="2025-10", months=2, detections=60_000, faults=True)
    true, found, seen = journeys(tmp_path), plain_transitions(tmp_path), detections(tmp_path)
    assert true.equals(journeys(city[0]))
    assert seen["seen_at"].is_sorted()
    assert 0.85 < score(found, true).precision < 0.97
    assert score(found, true, tolerance_s=0).recall < 0.05
    busiest, busiest_without_faults = (
        rows["device"].value_counts()["count"].max() for rows in (seen, detections(city[0]))
    )
    assert busiest > 2 * busiest_without_faults
    assert len(seen) > city[1].detections


@pytest.mark.parametrize("sensors", [2, 600])
def test_any_number_of_sensors_gets_its_own_ids_and_names(tmp_path, sensors):
    simulate(tmp_path, "tiny", sensors=sensors, detections=1_000, faults=True)
    table = pl.read_csv(tmp_path / "data/sensors.csv")
    assert table["sensor"].n_unique() == table["name"].n_unique() == sensors


@pytest.mark.parametrize("name", ["odpipeline.toml", "data/raw/city/may.parquet", "data/sensors.csv"])
def test_nothing_is_overwritten(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(PipelineError, match="already exists"):
        simulate(tmp_path, "tiny")
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": "huge"}, "tiny, demo, paper"),
        ({"first_month": "May"}, "like 2025-05"),
        ({"first_month": "9999-12"}, "between"),
        ({"months": 0}, "at least one month"),
        ({"sensors": 1}, "2 to 5,000"),
        ({"detections": 0}, "at least 1,000"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_options_are_explained(tmp_path, options, message):
    with pytest.raises(PipelineError, match=message):
        simulate(tmp_path, **options)
