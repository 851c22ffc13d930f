"""The trips of pair-days in service, and how busy the city was on each day."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from odpipeline.patterns.counts import HOURS, KINDS, Counts, quotient, summed
from odpipeline.patterns.mixture import Rows
from odpipeline.patterns.service import Service


@dataclass(frozen=True)
class Activity:
    everything: Counts
    service: Service

    @cached_property
    def up(self) -> np.ndarray:
        """By sensor and day, 1 if it was in service all day."""
        return self.service.whole_days.astype(np.float64)

    @cached_property
    def counts(self) -> Counts:
        """Without the pair-days on which either end had a gap."""
        counts, up = self.everything, self.service.whole_days
        pair, day, _ = counts.pair_days
        whole = up[counts.origin[pair], day] & up[counts.destination[pair], day]
        return counts if whole.all() else counts.with_trips(counts.trips.data * counts.over_pair_days(whole))

    def pair_days(self, weights: np.ndarray) -> np.ndarray:
        """For each pair, the sum of these weights over its days in service."""
        return ((self.up * weights) @ self.up.T)[self.counts.origin, self.counts.destination]

    @cached_property
    def _in_service(self) -> tuple[np.ndarray, np.ndarray]:
        counts, sensors = self.counts, len(self.up)
        rate = quotient(counts.of_pair, self.pair_days(np.ones(counts.days)))
        between = csr_array((rate, (counts.origin, counts.destination)), shape=(sensors, sensors))
        touching = between + between.T
        city = quotient(((between @ self.up) * self.up).sum(axis=0), rate.sum())
        return city, quotient(touching @ self.up, touching.sum(axis=1)[:, None]) * self.up

    @property
    def city_in_service(self) -> np.ndarray:
        """By day, the share of the city's usual trips that belongs to pairs in service."""
        return self._in_service[0]

    @property
    def sensor_in_service(self) -> np.ndarray:
        """The same by sensor and day: a sensor loses the trips to a neighbour that is out."""
        return self._in_service[1]

    @cached_property
    def pace(self) -> np.ndarray:
        """By day, the city's trips against the mean day of the same kind. It is zero without a whole day's data."""
        daily, kind = self.counts.of_city.sum(axis=1), self.counts.kind
        mean = quotient(np.bincount(kind, daily, KINDS), np.bincount(kind, self.city_in_service, KINDS))
        return quotient(daily, mean[kind] * self.city_in_service)

    def ordinary_days(self, unusual: np.ndarray) -> np.ndarray:
        """The days with complete data, less the unusual ones. Every day with trips, if that leaves none."""
        days = self.service.city.complete[0].copy()
        days[unusual] = False
        return days if days.any() else self.everything.of_city.any(axis=1)

    def rows(self, days: np.ndarray) -> Rows:
        """Each pair's trips by kind of day and hour, over the chosen days."""
        kind = self.counts.kind
        into = np.where(days[:, None], kind[:, None] * HOURS + np.arange(HOURS), -1).ravel()
        offered = [self.pair_days(self.pace * days * (kind == number)) for number in range(KINDS)]
        return Rows(summed(self.counts.trips, into, KINDS * HOURS), np.column_stack(offered))
