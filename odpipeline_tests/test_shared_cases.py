"""Small made-up inputs, laid out as real publishers lay theirs out, each run with the command."""

import shutil
from typing import NamedTuple

import pytest

from odpipeline_tests.support import SHARED_DATA, City

FOLDER = SHARED_DATA.parent / "cases"
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="the cases are not beside the checkout")


class Case(NamedTuple):
    trips: list[float]
    """In May, and then in June."""
    places: int = 5
    dropped: dict[str, int] = {}
    columns: str = ""
    """The mapping, where the case's own settings lack it."""


CASES = {
    "zipped-months": Case([200, 200]),
    "duration-no-end": Case([200]),
    "quarter-hour-clock": Case([400]),
    "hourly-counts": Case([12_235]),
    "weighted-counts": Case([11_758.785]),
    "sensor-in-folder-name": Case([100], columns='device = "mac", sensor = { from_path = "{}/*.csv" }'),
    "fixed-device": Case([20], places=2, dropped={"fixed_device": 575}),
    "ids-through-a-float": Case([400]),
    "station-renumbered": Case([400]),
    "id-reused": Case([400], places=6),
    "null-as-station": Case([270], dropped={"no_station": 30}),
    "dockless": Case([135], dropped={"no_station": 165}),
    "coordinates-only": Case([190], dropped={"outside_zones": 10}),
    "tap-in-tap-out": Case(
        [300], dropped={"between_journeys": 150}, columns='device = "card", sensor = "gate", event = "event"'
    ),
    "renamed-headers": Case(
        [200, 200],
        columns='origin = { any_of = ["From Id", "Start dock number"] }, '
        'destination = { any_of = ["To Id", "End dock number"] }, '
        'start = { any_of = ["Out", "Hire start"] }, end = { any_of = ["Back", "Hire end"] }',
    ),
    "no-header": Case([200], columns="start = 1, origin = 2, end = 3, destination = 4"),
    "matched-traversals": Case([150], places=2, dropped={"not_kept": 50}),
    "date-order-changes": Case([200, 200]),
    "smart-spot": Case([100], dropped={"randomised_address": 40}),
}


def copy_of(name, tmp_path):
    city = City(shutil.copytree(FOLDER / name, tmp_path / name, copy_function=shutil.copyfile))
    city.root.chmod(0o700)
    if columns := CASES[name].columns:
        lines = (city.root / "odpipeline.toml").read_text().splitlines()
        kept = [line for line in lines if not line.startswith("columns")]
        city.write("odpipeline.toml", "\n".join([*kept, f"columns = {{ {columns} }}"]))
    return city


def run(city, *options):
    finished = city.cli("run", *options)
    assert finished.code == 0, finished.output
    return finished.output


def test_every_case_is_listed():
    assert set(CASES) == {folder.name for folder in FOLDER.glob("*/")}


@pytest.mark.parametrize("name", CASES)
def test_the_right_value(name, tmp_path):
    city, case = copy_of(name, tmp_path), CASES[name]
    run(city, "--until", "od_tensor")
    by_month = city.sql("SELECT month, sum(trips)::DOUBLE FROM od_tensor GROUP BY ALL ORDER BY ALL")
    assert dict(by_month) == pytest.approx(dict(zip(["2025-05", "2025-06"], case.trips, strict=False)))
    assert city.one("SELECT count(DISTINCT sensor) FROM sensors") == case.places
    assert city.dropped() == case.dropped
    if cells := {"hourly-counts": 297, "weighted-counts": 198}.get(name):
        assert city.one("SELECT count(*) FROM od_tensor") == cells


def test_dockless_trips_are_a_warning_until_zones_take_them(tmp_path):
    city = copy_of("dockless", tmp_path)
    assert "165 rows have no station" in run(city, "--until", "od_tensor")
    city.add_settings("[zones]")
    run(city, "--until", "od_tensor")
    assert city.one("SELECT sum(trips) FROM od_tensor") == 300


def test_nothing_is_published_of_three_devices(tmp_path):
    city = copy_of("matched-traversals", tmp_path)
    run(city)
    assert city.sql("SELECT count(*), count(DISTINCT device) FROM transitions") == [(150, 3)]
    assert city.one("SELECT count(*) FROM published_flows") == 0
