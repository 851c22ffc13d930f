import pytest

from odpipeline_tests.mobility.rows import failed_checks, write

HEADER = "day,hour,origin,destination,count"
COUNTS = 'kind = "counts"\ncolumns = { time = ["day", "hour"] }'


def day(counts, date="2025-05-10"):
    return [(date, 6 + hour, "A", "B", count) for hour, count in enumerate(counts)]


def test_rows_of_a_cell_add_up_and_the_rest_are_counted(city):
    others = [("2025-05-10", 8, *row) for row in (("A", "A", 7), ("B", "A", 0), ("NULL", "A", 3))]
    write(city, "a.csv", HEADER, [*day([5, 1, 2, 9]), *day([5]), *others])
    city.configure(COUNTS).compute("od_tensor")
    cells = "SELECT trips, devices, duration_s, trips_06_09, trips_00_24, typeof(trips) FROM od_tensor"
    assert city.sql(cells) == [(trips, trips, None, 13, 22, "INTEGER") for trips in (10, 1, 2, 9)]
    assert city.dropped() == {"no_direction": 1, "zero_count": 1, "no_station": 1}
    assert city.one("SELECT count(*) FROM transitions") == 0

    city.add_settings("[transitions]\nkeep_round_trips = true")
    assert city.compute("od_tensor") == ["transitions", "od_tensor"]
    assert city.one("SELECT trips FROM od_tensor WHERE origin = destination") == 7


def test_weighted_counts_keep_their_fractions(city):
    write(city, "a.csv", HEADER, [*day([0.25, 1.5]), *day([0.125])])
    city.configure(COUNTS).compute("od_tensor")
    assert city.sql("SELECT trips, trips_06_12 FROM od_tensor") == [(0.375, 1.875), (1.5, 1.875)]


@pytest.mark.parametrize(
    ("second", "trips", "doubted"),
    [([1, 2, 3, 4], 10, False), ([1, 2, 3, 9], 15, False), ([1, 7, 8, 9], 35, True)],
    ids=["a copy", "a correction", "another purpose of travel"],
)
def test_two_files_with_the_same_cells(city, second, trips, doubted):
    write(city, "a.csv", HEADER, day([1, 2, 3, 4]))
    write(city, "b.csv", HEADER, day(second))
    city.configure(COUNTS).compute("od_tensor")
    assert city.one("SELECT sum(trips) FROM od_tensor") == trips
    assert ("no_double_counting" in failed_checks(city, "detections")) == doubted


@pytest.mark.parametrize(
    ("hours", "slot", "said"),
    [
        ([0], 60, "a day"),
        (range(0, 24, 3), 60, "180 minutes"),
        (range(6, 20, 2), 60, "120 minutes"),
        (["00:00Z"], 60, "a day"),
        (["07-10"], 60, "180 minutes"),
        ([7, 8], 15, "an hour"),
    ],
)
def test_counts_coarser_than_the_slot_are_refused(city, hours, slot, said):
    write(city, "a.csv", HEADER, [(f"2025-05-1{n}", hour, "A", "B", 4) for n in range(3) for hour in hours])
    message = city.configure(COUNTS, f"[tensor]\nslot_minutes = {slot}").refusal("od_tensor")
    assert f"data/raw: each count covers {said}, which is coarser than the slot" in message


def test_a_few_hours_are_not_taken_for_long_periods(city):
    write(city, "a.csv", HEADER, [("2025-05-10", hour, "A", "B", 4) for hour in (8, 18)])
    city.configure(COUNTS).compute("od_tensor")
    assert city.one("SELECT count(*) FROM od_tensor") == 2
