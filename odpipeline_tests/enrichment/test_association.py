from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from benchmarks.calibration import Trials
from odpipeline.enrichment import shuffling
from odpipeline.enrichment.association import association
from odpipeline.enrichment.variable import Variable, assemble


def variable_of(table, units, level, indicators=(), **rest):
    table = np.array(table, float).reshape(len(table), -1)
    features = tuple("abcdef"[: table.shape[1]])
    return Variable("v", features, table, np.reshape(units, (len(units), -1)), level, "", frozenset(indicators), **rest)


@pytest.fixture(scope="module")
def month(tiny_run_template):
    return Trials(tiny_run_template)


@pytest.mark.parametrize(("level", "ends"), [("cell", 1), ("pair", 1), ("sensor", 2), ("day", 1)])
def test_explained_variance_is_that_of_the_clustered_columns(level, ends):
    rng = np.random.default_rng(0)
    table = np.column_stack([rng.normal(1e6, 5, 20), rng.exponential(size=20), rng.random(20) < 0.3, np.full(20, 0.1)])
    variable = variable_of(table, rng.integers(20, size=(500, ends)), level, indicators="c")
    labels = (variable.units[:, 0] // 4 + rng.integers(2, size=500)) * 2
    matrix = assemble([variable])[1][:]
    within = sum(matrix[labels == label].var(axis=0).sum() * np.mean(labels == label) for label in set(labels))
    found = association(variable, labels, 199, 0)
    assert found.explained_variance == pytest.approx(1 - within / matrix.var(axis=0).sum(), abs=1e-5)


def test_the_p_value_of_four_sensors_is_the_one_counted_by_hand():
    # Of the three ways to split 0, 0, 1, 1 into two couples, one separates the values.
    units = np.repeat(np.arange(4), 50)
    found = association(variable_of([0, 0, 1, 1], units, "sensor"), units // 2, 2999, 0)
    assert found == pytest.approx((1, 1 / 3, 1 / 3), abs=0.03)


def test_a_constant_variable_is_chance():
    assert association(variable_of([0.1] * 3, [0, 1, 2], "cell"), np.arange(3), 199, 0) == (0, 0, 1)


def test_a_daily_cycle_earns_a_variable_of_days_nothing():
    slots = np.arange(30 * 24)
    variable = variable_of(np.sin(slots % 24), slots, "day", units_per_day=24)
    found = association(variable, slots % 24, 199, 0)
    assert (found.explained_variance, found.p_value) == pytest.approx((1, 1))


def test_weekends_are_found_where_the_partition_follows_them():
    days = np.repeat(np.arange(31), 20)
    weekend = np.arange(31) % 7 >= 5
    labels = (weekend[days] ^ (np.random.default_rng(0).random(len(days)) < 0.3)).astype(int)
    assert association(variable_of(weekend, days, "day", indicators="a"), labels, 199, 0).p_value == 0.005


def test_two_slow_series_do_not_line_up_by_luck():
    rng, days = np.random.default_rng(0), np.repeat(np.arange(31), 5)
    walks = [variable_of(rng.normal(size=31).cumsum(), days, "day") for _ in range(60)]

    def escapes(level):
        return sum(association(replace(walk, level=level), days // 8, 199, 0).p_value <= 0.01 for walk in walks)

    assert escapes("sensor") > 40
    assert escapes("day") <= 4


def test_days_are_reordered_whole_and_no_more_roughly():
    rng = np.random.default_rng(0)
    daily = rng.normal(size=(30, 2)).cumsum(axis=0)
    orders = np.array(list(islice(shuffling.day_orders(daily, rng), 50)))
    assert (np.sort(orders) == np.arange(30)).all()
    assert len(np.unique(orders, axis=0)) == 50
    assert (np.diff(daily[orders], axis=1) ** 2).sum(axis=(1, 2)).max() <= (np.diff(daily, axis=0) ** 2).sum() + 1e-6


def test_random_variables_rarely_escape_at_any_level(month):
    escapes = {name: month.escapes(draw, month.references[-1], 150) for name, draw in month.random().items()}
    # At 1%, more than 6 of 150 has a probability below 0.001.
    assert max(escapes.values()) <= 6, escapes
    assert 4 <= sum(escapes.values()) <= 28, escapes


@pytest.mark.parametrize("name", ["random by cell", "random by pair", "random by sensor", "random by day"])
def test_planted_effects_are_found(month, name):
    assert month.escapes(month.random()[name], month.references[0], 20, planted_share=0.5) >= 15


def test_the_calibration_counts_what_the_evidence_would(month):
    draw, labels = month.random()["random by sensor"], month.references[0]
    p_values = [association(draw(np.random.default_rng(trial)), labels, 199, trial).p_value for trial in range(100)]
    assert 0 < month.escapes(draw, labels, 100) == sum(p <= 0.01 for p in p_values)


def test_a_shuffle_of_cells_keeps_each_cells_values_together():
    variable = variable_of(np.arange(20).reshape(10, 2), np.random.default_rng(0).integers(10, size=(99, 2)), "sensor")
    values = shuffling.shuffled(variable, shuffling.Shuffle(11, across_cells=True)).values()
    assert sorted(values.tolist()) == sorted(variable.values().tolist()) != values.tolist()
    assert not np.array_equal(values, variable.values())
    other = shuffling.shuffled(replace(variable, name="w"), shuffling.Shuffle(11, across_cells=True))
    assert not np.array_equal(values, other.values())


def test_a_shuffle_at_the_level_of_days_moves_whole_days():
    variable = variable_of(np.arange(40), np.arange(40), "day", units_per_day=4)
    days = shuffling.shuffled(variable, shuffling.Shuffle(11)).values().reshape(10, 4).tolist()
    assert sorted(days) == np.arange(40).reshape(10, 4).tolist() != days
