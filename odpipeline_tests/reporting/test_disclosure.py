import numpy as np
import polars as pl
import pytest

from odpipeline.reporting import flows
from odpipeline.reporting.disclosure import Census, Journeys, rounded


def census_of(cells, min_devices=16):
    """Each cell is (pair, period, the device of each trip). Pair n starts at origin n // 10."""
    trips = sorted((device, cell) for cell, (_, _, devices) in enumerate(cells) for device in devices)
    rows = [(pair, period, len(devices), pair // 10, pair % 10) for pair, period, devices in cells]
    frame = pl.DataFrame(rows, schema=["pair", "period", "trips", "origin", "destination"], orient="row")
    device, cell = np.array(trips).T
    return Census(frame, Journeys(cell.astype(np.int32), np.ascontiguousarray(device)), min_devices)


def shown(groups):
    return set(groups.shown.select(groups.keys).rows())


def test_devices_count_and_trips_do_not():
    tree = flows.flow_tree(census_of([(0, 0, range(16)), (1, 0, [*range(15)] * 9), (2, 0, range(20, 30))]))
    assert shown(tree.pairs) == {(0,)}


def test_a_device_seen_in_two_periods_counts_once():
    tree = flows.flow_tree(census_of([(0, 0, range(10)), (0, 1, range(10)), (1, 0, range(20, 30))]))
    assert shown(tree.pairs) == set()


def test_a_lone_small_pair_takes_the_smallest_other_with_it():
    tree = flows.flow_tree(census_of([(0, 0, range(40)), (1, 0, range(20)), (2, 0, range(3))]))
    assert shown(tree.pairs) == {(0,)}
    assert shown(tree.periods) == {(0, 0)}


def test_a_small_period_cannot_be_had_from_its_pairs_total():
    tree = flows.flow_tree(census_of([(0, 0, range(50)), (0, 1, range(30)), (0, 2, range(2))]))
    assert shown(tree.pairs) == {(0,)}
    assert shown(tree.periods) == {(0, 0)}


def test_small_periods_cover_each_other_only_if_their_devices_differ():
    cells = [(0, 0, range(50)), (0, 1, range(9)), (0, 2, range(9, 18)), (1, 0, range(50)), (1, 1, range(9))]
    assert shown(flows.flow_tree(census_of([*cells, (1, 2, range(9))])).periods) == {(0, 0)}


@pytest.mark.parametrize(("trips", "expected"), [(19, {(0,), (1,)}), (20, {(0,)})])
def test_rounding_hides_a_remainder_only_below_its_step(trips, expected):
    census = census_of([(0, 0, range(50)), (1, 0, range(30)), (2, 0, [7] * trips)])
    assert shown(census.split(census.month, "pair")) == expected


def test_an_origins_shares_leave_out_a_withheld_commuter():
    census = census_of([(0, 0, range(40)), (1, 0, [99] * 40), (10, 0, range(10)), (11, 0, range(10, 20))])
    cells = census.cells.with_columns(excluded=pl.Series([0, 1, 1, 1]), hour=8, volume=0)
    census = Census(cells, census.journeys, 16)
    shares = flows.exclusion_shares(census, flows.flow_tree(census), pl.DataFrame({"name": ["A", "B"]}))
    assert shares.filter(by="origin", label="A")["of_trips"].item() == 0


@pytest.mark.parametrize(
    ("min_devices", "expected"), [(1, [3, 16, 29, 30, 1234]), (16, [20, 20, 20, 40, 1240]), (5, [5, 15, 30, 30, 1235])]
)
def test_rounding(min_devices, expected):
    counts = pl.DataFrame({"n": [3, 16, 29, 30, 1234]})
    assert counts.select(rounded(pl.col("n"), min_devices))["n"].to_list() == expected


@pytest.mark.parametrize("seed", range(25))
def test_whatever_subtraction_isolates_has_enough_devices(seed):
    random = np.random.default_rng(seed)
    cells = [
        (pair, period, random.integers(0, random.integers(1, 14), random.integers(1, 25)).tolist())
        for pair in range(random.integers(1, 7))
        for period in range(random.integers(1, 4))
    ]
    tree = flows.flow_tree(census_of(cells, 5))
    published = [(), *shown(tree.pairs), *shown(tree.periods)]
    sums = np.array([[cell[: len(key)] == key for cell in cells] for key in published])
    # Cells that enter the same sums cannot be told apart, and every other set can be isolated.
    inseparable = {}
    for column, (_, _, devices) in zip(sums.T, cells, strict=True):
        inseparable.setdefault(column.tobytes(), set()).update(devices)
    assert len(published) == 1 or min(map(len, inseparable.values())) >= 5
