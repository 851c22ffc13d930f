"""Describes clusters, or families of them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from odpipeline.reporting import rules
from odpipeline.reporting.cell_facts import BAND_HOURS
from odpipeline.reporting.contrasts import contrasts
from odpipeline.reporting.disclosure import Census, Groups, rounded
from odpipeline.reporting.flows import FlowTree
from odpipeline.reporting.prototypes import prototypes
from odpipeline.reporting.traits import Traits
from odpipeline.reporting.wording import Wording
from odpipeline.warehouse.tables.profiles import CONDITIONS

_LEADERS = 3


@dataclass(frozen=True)
class Profiler:
    census: Census
    """Excluded cells have the cluster -1 and the family 0."""
    retained: pl.DataFrame
    traits: Traits
    """Of the retained cells."""
    sensors: pl.DataFrame
    flows: FlowTree
    timezone: str

    def profiles(self, groups: Groups, rhythm_by: str) -> pl.DataFrame:
        """A row for each retained group. Its leaders, rhythm and prototype hold only what may be published."""
        key = groups.keys[-1]
        typical = self.retained.group_by(key).agg(
            pl.col("duration_s", "distance_m").median(), pair_day_trips=pl.col("trips_00_24").median()
        )
        profiles = groups.rows.filter(pl.col("family") > 0).sort(key)
        labels = np.searchsorted(profiles[key].to_numpy(), self.retained[key].to_numpy())
        profiles = profiles.hstack(self._rules(labels, profiles["shown"].to_numpy())).with_columns(
            distinction=pl.Series(contrasts(self.traits, labels, profiles.height))
        )
        leaders = [self._leaders(groups, part) for part in ("origin", "destination", "pair")]
        for part in [typical, self._prototypes(key), self._rhythm(groups, rhythm_by), *leaders]:
            profiles = profiles.join(part, on=key, how="left", maintain_order="left")
        return profiles.with_columns(pl.col("origins", "destinations", "pairs").fill_null([]))

    def _rules(self, labels: np.ndarray, published: np.ndarray) -> pl.DataFrame:
        cell_ids = self.retained["cell_id"].to_numpy()
        held_out = cell_ids % rules.HELD_OUT_EVERY == 0
        learnt = rules.learn_rules(self.traits, labels, len(published), ~held_out)
        # A rule is itself a statement about journeys, so it ends where it would speak of too few devices.
        met = rules.conditions_met(self.traits, labels, learnt)
        group_of_cell = np.full(self.census.cells.height, -1, dtype=np.int32)
        lengths = np.zeros(len(published), dtype=np.int64)
        for depth in range(1, max(map(len, learnt)) + 1):
            group_of_cell[cell_ids] = np.where(met >= depth, labels, -1)
            lengths += ~published | (
                self.census.count(group_of_cell, len(published)).devices >= self.census.min_devices
            )
        kept = [rule[:length] for rule, length in zip(learnt, lengths, strict=True)]
        precision, recall = rules.score_rules(self.traits, labels, kept, held_out)
        wording = Wording(self.traits, self.sensors["sensor"].to_list(), self.sensors["name"].to_list())
        return pl.DataFrame(
            [wording.describe(rule) for rule in kept], schema_overrides={"conditions": CONDITIONS}
        ).with_columns(precision=pl.Series(precision, nan_to_null=True), recall=pl.Series(recall, nan_to_null=True))

    def _prototypes(self, key: str) -> pl.DataFrame:
        periods = self.flows.periods
        in_shown_flow = periods.rows["shown"].gather(periods.of_cell).gather(self.retained["cell_id"])
        showable = in_shown_flow & (self.retained["devices"] >= self.census.min_devices)
        return prototypes(self.retained.with_columns(showable=showable), key, self.sensors["name"], self.timezone)

    def _shares(self, groups: Groups, part: str) -> pl.DataFrame:
        """The shown parts of each group. A share is of rounded counts, so it tells no more than they would."""
        key, trips = groups.keys[-1], rounded(pl.col("trips"), self.census.min_devices)
        parts = self.census.split(groups, part).shown.select(key, part, trips)
        return parts.join(groups.rows.select(key, whole=trips), on=key).select(
            key, part, share=(pl.col("trips") / pl.col("whole")).round(3)
        )

    def _leaders(self, groups: Groups, part: str) -> pl.DataFrame:
        key, shares, names = groups.keys[-1], self._shares(groups, part), pl.lit(self.sensors["name"])
        if part == "pair":
            shares = shares.join(self.flows.pairs.shown.select("pair", "origin", "destination"), on="pair")
            name = pl.format("{} → {}", names.gather(pl.col("origin")), names.gather(pl.col("destination")))
        else:
            name = names.gather(pl.col(part))
        ranked = shares.sort(-pl.col("share"), part).select(key, leader=pl.struct(name.alias("name"), "share"))
        return ranked.group_by(key).agg(pl.col("leader").head(_LEADERS).alias(f"{part}s"))

    def _rhythm(self, groups: Groups, part: str) -> pl.DataFrame:
        key = groups.keys[-1]
        slots = pl.DataFrame({part: range(24 if part == "hour" else 24 // BAND_HOURS)}).cast(pl.Int8)
        grid = groups.rows.select(key).join(slots, how="cross")
        shares = grid.join(self._shares(groups, part), on=[key, part], how="left").sort(key, part)
        return shares.group_by(key).agg(rhythm="share")
