"""The faults of real sensor networks. They change what is recorded, never where anyone went."""

import numpy as np
import polars as pl

from odpipeline.simulation.city import City
from odpipeline.simulation.sensing import IDENTIFIERS_PER_PERSON

_FLICKER_SHARE = 0.5
_ONE_SHARER_IN = 50
_SHARED_IDENTIFIERS = 3
# Far above any person's own identifier.
_FIRST_SHARED_IDENTIFIER = 2**45
_LARGEST_SKEW_S = 30


class Faults:
    def __init__(self, city: City, rng: np.random.Generator) -> None:
        self._overlaps = city.overlaps
        self._rng = rng
        self._skew_s = rng.integers(-_LARGEST_SKEW_S, _LARGEST_SKEW_S + 1, len(city.sensors))

    def corrupt(self, seen: pl.DataFrame, visits: pl.DataFrame) -> pl.DataFrame:
        """Adds flicker to the sightings of these visits, then shares identifiers and skews the clocks."""
        seen = pl.concat([seen, self._flicker(visits)])
        person = pl.col("identifier") // IDENTIFIERS_PER_PERSON
        shared = _FIRST_SHARED_IDENTIFIER + person % _SHARED_IDENTIFIERS
        return seen.with_columns(
            identifier=pl.when(person % _ONE_SHARER_IN == 0).then(shared).otherwise("identifier"),
            seen_s=pl.col("seen_s") + self._skew_s[seen["sensor"].to_numpy()],
        )

    def _flicker(self, visits: pl.DataFrame) -> pl.DataFrame:
        """Within a stay's first minute, the overlapping sensor hears the device and then its own does again."""
        rng = self._rng
        stays = visits.with_columns(other=self._overlaps[visits["sensor"].to_numpy()].astype(np.int32)).filter(
            pl.Series(rng.random(len(visits)) < _FLICKER_SHARE),
            pl.col("other") >= 0,
            pl.col("leaves_s") > pl.col("arrives_s"),
        )
        away_s = stays["arrives_s"].to_numpy() + rng.integers(3, 25, len(stays))
        back_s = away_s + rng.integers(3, 25, len(stays))
        return pl.concat(
            [
                stays.select("identifier", sensor="other", seen_s=away_s),
                stays.select("identifier", "sensor", seen_s=back_s),
            ]
        )
