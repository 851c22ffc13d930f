"""What the sensors make of people's stops, and the true journeys between the stops that they noticed."""

import numpy as np
import polars as pl
import pyarrow as pa

from odpipeline.simulation.movement import MOST_STOPS
from odpipeline.spacetime.clocks import INSTANT

JOURNEY_SCHEMA = pl.Schema(
    {
        "origin": pl.String(),
        "destination": pl.String(),
        "departed_at": INSTANT,
        "arrived_at": INSTANT,
        "missed_stops": pl.Int8(),
        "same_identifier": pl.Boolean(),
        "observable": pl.Boolean(),
    }
)

_MISSED_SHARE = 0.06
_ROTATING_SHARE = 0.4
_ROTATIONS_PER_LEG = 0.15
_LONGEST_TRANSITION_S = 3600
_ADDRESS_BITS = 46
# Enough for a change of address at every stop.
IDENTIFIERS_PER_PERSON = MOST_STOPS


def notice(stops: pl.DataFrame, commuters: int, end_s: int, rng: np.random.Generator) -> pl.DataFrame:
    """The stops that a sensor noticed before `end_s`, with each one's `identifier` and `step` in its outing."""
    outing, person = stops["outing"].to_numpy(), stops["person"].to_numpy()
    rotating = (person >= commuters) & (rng.random(outing.max(initial=0) + 1) < _ROTATING_SHARE)[outing]
    rotations = np.cumsum(rotating & (rng.random(len(stops)) < _ROTATIONS_PER_LEG))
    rotations -= rotations[np.flatnonzero(np.diff(outing, prepend=-1))][outing]
    return stops.with_columns(
        identifier=person * IDENTIFIERS_PER_PERSON + rotations, step=np.arange(len(stops))
    ).filter(pl.Series(rng.random(len(stops)) >= _MISSED_SHARE), pl.col("leaves_s") < end_s)


def sightings(visits: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """A device is seen as it arrives, as it leaves if it stayed, and sometimes between. A few rows come twice."""
    stays = visits.filter(pl.col("leaves_s") > pl.col("arrives_s"))
    lingering = stays.filter(rng.random(len(stays)) < 0.25)
    between_s = rng.integers(lingering["arrives_s"].to_numpy(), lingering["leaves_s"].to_numpy())
    seen = pl.concat(
        [
            visits.select("identifier", "sensor", seen_s="arrives_s"),
            stays.select("identifier", "sensor", seen_s="leaves_s"),
            lingering.select("identifier", "sensor", seen_s=between_s),
        ]
    )
    return pl.concat([seen, seen.filter(rng.random(len(seen)) < 0.01)])


def true_journeys(visits: pl.DataFrame, sensor_ids: pl.Series) -> pl.DataFrame:
    """One row for each move between consecutive noticed stops of an outing."""
    same_identifier = pl.col("identifier") == pl.col("identifier").shift()
    moves = visits.select(
        origin=pl.col("sensor").shift(),
        destination="sensor",
        departed_at=_instant(pl.col("leaves_s").shift()),
        arrived_at=_instant(pl.col("arrives_s")),
        missed_stops=(pl.col("step").diff() - 1).cast(pl.Int8),
        same_identifier=same_identifier,
        observable=same_identifier & (pl.col("arrives_s") - pl.col("leaves_s").shift() <= _LONGEST_TRANSITION_S),
        same_outing=pl.col("outing").diff() == 0,
    ).filter("same_outing", pl.col("origin") != pl.col("destination"))
    return moves.drop("same_outing").with_columns(
        origin=sensor_ids.gather(moves["origin"]), destination=sensor_ids.gather(moves["destination"])
    )


def addresses(identifier: np.ndarray) -> pl.Series:
    """A different, locally administered MAC address for each identifier."""
    # Multiplying by an odd number and folding the high bits down are both reversible, so nothing collides.
    mixed = identifier.astype(np.uint64) + np.uint64(1)
    for multiplier in (0x2545F4914F6D, 0x1B873593CC9F):
        mixed = (mixed * np.uint64(multiplier)) & np.uint64(2**_ADDRESS_BITS - 1)
        mixed ^= mixed >> np.uint64(_ADDRESS_BITS // 2)
    octets = mixed.astype(">u8").view(np.uint8).reshape(-1, 8)[:, 2:]
    octets[:, 0] = octets[:, 0] << 2 | 0b10
    digits = np.frombuffer(b"0123456789abcdef", dtype=np.uint8)
    text = np.full((len(octets), 17), ord(":"), dtype=np.uint8)
    text[:, 0::3], text[:, 1::3] = digits[octets >> 4], digits[octets & 15]
    return pl.Series(pa.array(text.view("S17").ravel(), pa.binary(17)).cast(pa.binary())).cast(pl.String)


def _instant(seconds: pl.Expr) -> pl.Expr:
    return (seconds * 1_000_000).cast(INSTANT)
