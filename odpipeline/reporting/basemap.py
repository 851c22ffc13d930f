"""Puts places, zones and roads on one flat grid of whole numbers, as the map's script draws them."""

import math
from typing import Any, NamedTuple, Self

import polars as pl

from odpipeline.reporting.results import Ground
from odpipeline.spacetime.geography import METRES_PER_DEGREE

_STEPS_ACROSS = 40_000
# With these limits, outlines and roads together stay under 4 MB in the report.
_MOST_POINTS = 400_000


class FlatGrid(NamedTuple):
    """Its origin, and the metres in one step."""

    lon: float
    lat: float
    metres: float

    @classmethod
    def around(cls, places: pl.DataFrame) -> Self:
        lon, lat = places.select(pl.col("lon", "lat").quantile(0.5, "lower")).row(0)
        in_metres = cls(lon, lat, 1)
        spans = places.select(*in_metres.position()).select(pl.all().max() - pl.all().min()).row(0)
        return cls(lon, lat, min(max(max(spans) / _STEPS_ACROSS, 0.5), 10))

    def position(self) -> tuple[pl.Expr, pl.Expr]:
        """`x` to the east and `y` to the south, from `lon` and `lat`. It holds across the antimeridian."""
        steps = METRES_PER_DEGREE / self.metres
        east = ((pl.col("lon") - self.lon + 180) % 360 - 180) * steps * math.cos(math.radians(self.lat))
        south = (self.lat - pl.col("lat")) * steps
        return east.round().cast(pl.Int64).alias("x"), south.round().cast(pl.Int64).alias("y")

    def paths(self, lines: pl.DataFrame, by: str, ending: str = "") -> dict[Any, str]:
        """An SVG path for each value of `by`. Where the lines have too many points, each keeps every so many."""
        points = lines.select(by, "lon", "lat").with_row_index("line").explode("lon", "lat").drop_nulls("lon")
        every = math.ceil(points.height / _MOST_POINTS) or 1
        is_kept = (pl.int_range(pl.len()) % every == 0) | pl.col("line").is_last_distinct()
        is_first = pl.col("line").is_first_distinct()
        step = pl.format(" {} {}", pl.col("x").diff(), pl.col("y").diff())
        move = pl.when(is_first).then(pl.format("M{} {}l0 0", "x", "y")).otherwise(step)
        closed = pl.when(pl.col("line").is_last_distinct()).then(move + ending).otherwise(move)
        moves = points.filter(is_kept | is_first).with_columns(*self.position()).select(by, path=closed)
        return dict(moves.group_by(by, maintain_order=True).agg(pl.col("path").str.join("")).iter_rows())


def basemap(places: pl.DataFrame, ground: Ground) -> tuple[pl.DataFrame, dict[str, Any]]:
    """The places with their `x`, `y` and `outline`; and the scale, the zones that have no trips, and the roads."""
    flat = FlatGrid.around(places)
    outlines = flat.paths(ground.zones, "sensor", "z")
    own = pl.Series([outlines.pop(sensor, None) for sensor in places["sensor"]], dtype=pl.String)
    roads = ground.roads.with_columns(look=pl.when("major").then(pl.lit("major")).otherwise(pl.lit("minor")))
    drawn = {"zones": "".join(outlines.values()), "roads": flat.paths(roads.sort("major"), "look")}
    return places.with_columns(*flat.position(), outline=own), {"metres": flat.metres, "ground": drawn}
