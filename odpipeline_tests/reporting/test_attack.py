"""Attackers who try to work out a withheld count from what is published."""

from datetime import date
from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

from odpipeline.reporting import totals
from odpipeline.reporting.flows import month_flows
from odpipeline.spacetime.day_periods import day_periods
from odpipeline_tests.reporting.small_cities import PERIODS, as_dict, of_counts

HOURS = {hour: period for period, hours in PERIODS.items() for hour in hours}
ONE_DAY = pl.DataFrame({"day": [date(2025, 5, 1)], "kind": ["working"], "data": ["complete"], "trips": [1.0]})


@pytest.mark.parametrize(("min_devices", "periods"), [(16, 3), (16, 2), (17, 2), (10, 2), (5, 3), (2, 3)])
def test_one_who_knows_the_code_finds_two_pairs_behind_every_withheld_period(min_devices, periods):
    """Every possible pair is published, and those that look alike must differ in each withheld period."""
    starts, most = [6, 12, 21][:periods], min_devices + 12
    possible = list(product(range(most + 6), repeat=periods))
    rows = [
        (pair, 0, hour, trips) for pair, own in enumerate(possible) for hour, trips in zip(starts, own, strict=True)
    ]
    names = day_periods(starts)
    seen = as_dict(month_flows(of_counts(rows, min_devices), names))
    behind = {}
    for pair, counts in enumerate(possible):
        behind.setdefault(tuple(seen.get((pair, 0, name)) for name in (*names, "all")), []).append(counts)
    for looks, alike in behind.items():
        for period, values in enumerate(zip(*alike, strict=True)):
            if looks[period] is None and np.max(alike) < most:
                assert len(set(values)) > 1 or values[0] == 0, (looks, alike)


class Attacker:
    """Integer programming on the trips of every pair and hour. It knows the families, and if there is cover."""

    def __init__(self, cells):
        self.cells, self.rows, self.low, self.high = (
            {name: cells[name].to_numpy() for name in cells.columns},
            [],
            [],
            [],
        )

    def among(self, **keys):
        matches = [self.cells[key] == value for key, value in keys.items()]
        return np.all([self.cells["hour"] >= 0, *matches], axis=0).astype(float)

    def learn(self, chosen, low, high):
        self.rows.append(chosen), self.low.append(low), self.high.append(high)

    def learn_rounded(self, chosen, shown):
        self.learn(chosen, *((max(16, shown - 2), shown + 2) if shown else (0, 15)))

    def recovered(self, targets, truth):
        """Those targets, of a true count above zero, that nothing but the true count fits."""
        known, found = LinearConstraint(np.array(self.rows), self.low, self.high), []
        left = {name: chosen for name, chosen in targets.items() if chosen @ truth}
        while left:
            name, chosen = left.popitem()
            for direction in (chosen, -chosen):
                answer = milp(direction, constraints=known, integrality=1, bounds=Bounds(0, np.inf))
                guess = answer.x.round() if answer.success else -truth
                left = {other: row for other, row in left.items() if row @ guess == row @ truth}
                if chosen @ guess != chosen @ truth:
                    break
            else:
                found.append(name)
        return found


def random_city(seed):
    """Few places, few small pairs and many counts near the threshold, which is the attacker's best case."""
    random, cells = np.random.default_rng(seed), []
    places, small = random.integers(2, 6), random.choice([0.15, 0.3, 0.6])
    for origin, destination in product(range(places), repeat=2):
        if origin == destination:
            continue
        if random.random() < small:
            periods = random.multinomial(random.choice([1, 2, 7, 12, 13, 14, 15, 15]), [1 / 3] * 3)
        else:
            periods = random.choice([0, 1, 14, 15, 15, 16, 17, 18, 22, 27, 140, 142], 3)
        shares = (random.dirichlet([0.5] * len(hours)) for hours in PERIODS.values())
        trips = np.concatenate([random.multinomial(count, share) for count, share in zip(periods, shares, strict=True)])
        family = int(random.integers(2))
        cells += [
            {"origin": origin, "destination": destination, "hour": hour, "trips": int(count), "family": family}
            for hour, count in zip(HOURS, trips, strict=True)
        ]
    return [cell | {"period": HOURS[cell["hour"]]} for cell in cells]


def attack(cells, spoil=lambda seen: seen):
    frame = pl.DataFrame(cells).cast({"origin": pl.Int32, "destination": pl.Int32})
    travel = of_counts(frame.select("origin", "destination", "hour", "trips").rows())
    flows = month_flows(travel, PERIODS)
    of_pair = frame.select("origin", "destination", "family").unique()
    pairs = flows.pairs.join(of_pair, on=["origin", "destination"])
    family = travel.cells.join(of_pair, on=["origin", "destination"], maintain_order="left")["family"].to_numpy()
    seen, truth = spoil(as_dict(flows)), frame["trips"].to_numpy()
    attacker, targets = Attacker(frame), {}

    attacker.learn(attacker.among(), truth.sum(), truth.sum())
    hidden, has_cover = attacker.among() * 0, flows.pairs.filter("enough", ~pl.col("published")).height > 0
    for origin, destination, _ in of_pair.rows():
        pair = {"origin": origin, "destination": destination}
        if total := seen.get((origin, destination, "all")):
            attacker.learn(attacker.among(**pair), total, total)
        else:
            hidden += attacker.among(**pair)
            targets[origin, destination, "all"] = attacker.among(**pair)
            attacker.learn(attacker.among(**pair), 0, np.inf if has_cover else 15)
        for period in PERIODS:
            if total:
                attacker.learn_rounded(attacker.among(**pair, period=period), seen.get((origin, destination, period)))
            if (origin, destination, period) not in seen:
                targets[origin, destination, period] = attacker.among(**pair, period=period)

    margins = []
    for sensor, out, into, _ in totals.places(travel, pairs).rows():
        margins += [(attacker.among(origin=int(sensor)), out), (attacker.among(destination=int(sensor)), into)]
    names = pl.DataFrame({"family": [0, 1], "name": ["", ""]})
    for number, trips in totals.families(travel, pairs, family, names).select("family", "trips").rows():
        margins.append((attacker.among(family=number), trips))
    for chosen, trips in margins:
        if trips:
            attacker.learn_rounded(chosen if abs(chosen @ truth - trips) <= 2 else chosen * (1 - hidden), trips)

    hours = totals.hours(travel, family, ONE_DAY).with_columns(whose=pl.coalesce(pl.col("sensor").cast(int), "family"))
    by_hour = {tuple(key): trips for *key, trips in hours.select("scope", "whose", "hour", "trips").rows()}
    subjects = [("city", None), *product(["origin", "destination", "family"], range(len(travel.places)))]
    for (scope, whose), hour in product(subjects, HOURS):
        chosen = attacker.among(hour=hour, **({} if scope == "city" else {scope: whose}))
        attacker.learn_rounded(chosen, by_hour.get((scope, whose, hour)))
        if (scope, whose, hour) not in by_hour:
            targets[scope, whose, hour] = chosen
    return attacker.recovered(targets, truth)


@pytest.mark.parametrize("seed", range(20))
def test_integer_programming_on_every_published_table_recovers_nothing(seed):
    assert attack(random_city(seed)) == []


def test_the_attacker_would_defeat_plain_rounding():
    """With 22 and 27 shown as 20 and 25, a total of 64 leaves at least 15 for the night, which is also the most."""
    trips = {(0, 1, 7): 22, (0, 1, 17): 27, (0, 1, 22): 15, (1, 0, 7): 40}
    cells = [
        {"origin": start, "destination": end, "hour": hour, "period": period, "family": 0}
        | {"trips": trips.get((start, end, hour), 0)}
        for (start, end), (hour, period) in product([(0, 1), (1, 0)], HOURS.items())
    ]
    assert (0, 1, "21-06") in attack(cells, lambda seen: seen | {(0, 1, "06-12"): 20, (0, 1, "12-21"): 25})
    assert attack(cells) == []
