import polars as pl
import pytest
from polars.testing import assert_frame_equal

from odpipeline.mobility import batches
from odpipeline.simulation.workspace import simulate
from odpipeline.warehouse.tables.mobility import CUT_COLUMNS


@pytest.mark.parametrize(
    ("minutes", "zone"), [(60, "Europe/Madrid"), (30, "Europe/Madrid"), (15, "Asia/Kathmandu"), (60, "Asia/Kolkata")]
)
def test_the_tensor_equals_a_plain_group_by(city, monkeypatch, minutes, zone):
    monkeypatch.setattr(batches, "BATCH_ROWS", 9000)
    simulate(city.root, "tiny", first_month="2025-10", detections=40_000)
    city.edit("odpipeline.toml", "Europe/Madrid", zone)
    city.add_settings(f"[tensor]\nslot_minutes = {minutes}")
    city.compute("od_tensor")

    local = pl.col("departed_at").dt.convert_time_zone(zone)
    cuts = [
        local.dt.hour().is_between(int(name[6:8]), int(name[9:]), closed="left").sum().alias(name)
        for name in CUT_COLUMNS
    ]
    transitions = city.frame("FROM transitions").with_columns(
        day=local.dt.date(), slot_start=local.dt.truncate(f"{minutes}m")
    )
    expected = (
        transitions.group_by("origin", "destination", "slot_start", "day")
        .agg(trips=pl.len(), devices=pl.n_unique("device"), duration_s=pl.median("duration_s"))
        .join(transitions.group_by("origin", "destination", "day").agg(cuts), on=["origin", "destination", "day"])
        .with_columns(pl.col("slot_start").dt.convert_time_zone("UTC"))
        .sort("origin", "destination", "slot_start")
        .drop("day")
        .with_row_index("cell_id")
    )
    assert_frame_equal(city.frame("SELECT * EXCLUDE (month) FROM od_tensor"), expected, check_dtypes=False)


def test_the_repeated_hour_is_two_slots(city):
    trips = [f"A,B,2025-10-26T02:10+0{offset}:00,2025-10-26T02:20+0{offset}:00\n" for offset in (1, 2)]
    city.write("data/raw/a.csv", "origin,destination,start,end\n" + "".join(trips))
    city.configure('kind = "trips"', first_month="2025-10").compute("od_tensor")
    assert city.sql("SELECT hour(slot_start), trips, trips_00_03 FROM od_tensor") == [(0, 1, 2), (1, 1, 2)]
