"""Routes against the distances that Helsinki's city bikes measured. Run with -s to see the figures in the docs."""

import numpy as np
import polars as pl
import pytest

from odpipeline.feedback.errors import PipelineError
from odpipeline.mobility.roads import route_distances
from odpipeline.spacetime.geography import distance_m
from odpipeline_tests.support import SHARED_DATA

HELSINKI = SHARED_DATA / "helsinki"
pytestmark = pytest.mark.skipif(not HELSINKI.is_dir(), reason=f"the Helsinki data is not in {HELSINKI}")


@pytest.fixture(scope="module")
def trips():
    return pl.read_csv(HELSINKI / "trips-2016-10.csv", infer_schema=False).select(
        origin="Departure station name",
        destination="Return station name",
        covered_m=pl.col("Covered distance (m)").cast(pl.Float64),
    )


@pytest.fixture(scope="module")
def stations(trips):
    table = pl.read_csv(HELSINKI / "stations.csv").select(sensor="Nimi", lat="y", lon="x")
    return table.join(trips, left_on="sensor", right_on="origin", how="semi")


@pytest.mark.parametrize(
    ("extract", "mode", "max_snap_m", "ratio_range"),
    [
        ("centre", "cycling", 250, (1.0, 1.2)),
        ("centre", "walking", 250, (0.95, 1.1)),
        # This extract lacks the side streets, so its routes go the long way round.
        ("main-roads", "cycling", 250, (1.2, 2.0)),
        ("main-roads", "cycling", 1500, (1.2, 2.0)),
        ("main-roads", "walking", 1500, (1.2, 2.0)),
    ],
)
def test_routes_against_the_bikes_odometers(trips, stations, extract, mode, max_snap_m, ratio_range):
    routes = route_distances(HELSINKI / f"{extract}.osm.pbf", stations, mode, max_snap_m)
    ridden = trips.filter(pl.col("covered_m") > 0).group_by("origin", "destination")
    pairs = (
        routes.pairs.join(ridden.agg(pl.median("covered_m"), pl.len()), on=["origin", "destination"])
        .filter(pl.col("len") >= 5)
        .join(stations, left_on="origin", right_on="sensor")
        .join(stations, left_on="destination", right_on="sensor")
    )
    covered_m, route_m = pairs["covered_m"].to_numpy(), pairs["distance_m"].to_numpy()
    straight_m = distance_m(*pairs["lat", "lon", "lat_right", "lon_right"])
    print(f"\n{extract}, {mode}, {max_snap_m} m: {len(pairs)} pairs compared")
    print(f"  {len(routes.unsnapped)} of {len(stations)} stations unsnapped, {routes.unreachable_pairs} unreachable")
    for name, estimate_m in (("route", route_m), ("straight line", straight_m)):
        ratio = estimate_m / covered_m
        print(
            f"  {name}: ratio {np.median(ratio):.2f}, error {np.median(abs(ratio - 1)):.1%},",
            f"within 20% {np.mean(abs(ratio - 1) <= 0.2):.0%}, r {np.corrcoef(estimate_m, covered_m)[0, 1]:.2f}",
        )
    assert len(pairs) > 100
    assert (route_m >= straight_m - 4).all()
    assert ratio_range[0] < np.median(route_m / covered_m) < ratio_range[1]


def test_a_truncated_download_is_explained(stations, tmp_path):
    (tmp_path / "cut.osm.pbf").write_bytes((HELSINKI / "centre.osm.pbf").read_bytes()[:300_000])
    with pytest.raises(PipelineError, match=r"Cannot read .*cut\.osm\.pbf"):
        route_distances(tmp_path / "cut.osm.pbf", stations, "cycling", 250)
