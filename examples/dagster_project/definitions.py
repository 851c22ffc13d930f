"""A Dagster project of your own around two workspaces. Start it with `dagster dev -f definitions.py`."""

import shutil
import tempfile
from pathlib import Path

import dagster as dg
import polars as pl

import odpipeline
from odpipeline.simulation.workspace import simulate

HERE = Path(__file__).parent
months = odpipeline.defs.months(HERE / "north")


def feed_of(city: str, seed: int) -> dg.AssetsDefinition:
    @dg.asset(key=[city, "feed"], partitions_def=months)
    def feed(context: dg.AssetExecutionContext) -> None:
        """Puts a month's raw files in the workspace. They are simulated; yours would be downloaded."""
        with tempfile.TemporaryDirectory() as folder:
            simulate(Path(folder), "tiny", seed=seed, first_month=context.partition_key)
            shutil.copytree(Path(folder, "data/raw"), HERE / city / "data/raw", dirs_exist_ok=True)

    return feed


north_feed, south_feed = feed_of("north", seed=1), feed_of("south", seed=2)


@dg.asset(
    partitions_def=months,
    ins={
        "north": dg.AssetIn(["north", "od_tensor"]),
        "south": dg.AssetIn(["south", "od_tensor"]),
    },
)
def trips_by_city(north: pl.DataFrame, south: pl.LazyFrame) -> dict[str, int]:
    """The month's trips in each city. Your default IO manager stores the result."""
    return {"north": int(north["trips"].sum()), "south": south.select(pl.sum("trips")).collect().item()}


@dg.asset(partitions_def=months, deps=[["north", "published"]])
def upload(context: dg.AssetExecutionContext) -> None:
    """Copies the report elsewhere, once it is in place."""
    (HERE / "site").mkdir(exist_ok=True)
    shutil.copy(HERE / "north/data/reports" / f"{context.partition_key}.html", HERE / "site")


@dg.run_failure_sensor(default_status=dg.DefaultSensorStatus.RUNNING)
def alert(context: dg.RunFailureSensorContext) -> None:
    """Writes a line for each failed step. Send it by mail or chat instead."""
    with (HERE / "alerts.log").open("a", encoding="utf-8") as log:
        for event in context.get_step_failure_events():
            print(context.partition_key, event.step_key, event.step_failure_data.error_display_string, file=log)


defs = dg.Definitions.merge(
    odpipeline.defs.load(HERE / "north", key_prefix="north", upstream=north_feed),
    odpipeline.defs.load(HERE / "south", key_prefix="south", upstream=south_feed),
    dg.Definitions(
        assets=[north_feed, south_feed, trips_by_city, upload],
        jobs=[dg.define_asset_job("both_cities", dg.AssetSelection.assets(trips_by_city, upload).upstream())],
        sensors=[alert],
    ),
)
