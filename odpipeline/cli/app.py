"""The commands. Each imports what it needs when it is called, so that the others start quickly."""

import atexit
import gc
import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from odpipeline.cli.console import out, print_error, showing_progress
from odpipeline.cli.exporting import export
from odpipeline.cli.starting import init
from odpipeline.feedback.errors import PipelineError

if TYPE_CHECKING:
    from odpipeline.engine.workspace import Workspace

app = typer.Typer(
    help="From a city's detections or trips to origin-destination clusters, with a record of every decision. "
    "Commands work on the current folder, or on the one that ODPIPELINE_WORKSPACE names.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Months = Annotated[
    list[str] | None,
    typer.Option(
        "--month", help="A month (2025-05) or a range (2025-01..2025-06); repeatable. Default: all with data."
    ),
]


def _workspace() -> Workspace:
    from odpipeline.steps.graph import open_workspace

    return open_workspace()


def _finish(succeeded: bool) -> None:
    raise typer.Exit(0 if succeeded else 1)


@app.command()
def demo() -> None:
    """Simulate a small city, run it, and show the decisions."""
    from odpipeline.cli.demo import run_demo

    _finish(run_demo(Path.cwd()))


app.command()(init)


@app.command()
def run(
    months: Months = None,
    until: Annotated[str | None, typer.Option(metavar="ASSET", help="Stop after this asset.")] = None,
    force: Annotated[
        bool, typer.Option(help="Recompute everything, even if raw files have gone or were purged.")
    ] = False,
) -> None:
    """Materialise whatever is missing or stale, and refresh the catalogue."""
    from odpipeline.cli.running import run_months

    if force and not months:
        raise PipelineError("--force replaces stored results, so name the months with --month.")
    _finish(run_months(_workspace(), months or [], [until] if until else [], force=force))


@app.command()
def status(as_json: Annotated[bool, typer.Option("--json", help="Print the rows as JSON.")] = False) -> None:
    """Say which months are current, stale, failed or missing, and why. Exits with 1 unless all are current."""
    from odpipeline.cli.status import print_status

    _finish(print_status(_workspace(), as_json=as_json))


app.command()(export)


@app.command()
def study(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[STUDY]...", help="shuffled, order, sensitivity, ablation or recursion. Default: all."),
    ] = None,
    months: Months = None,
) -> None:
    """Question a month's decisions and its mask with many more fits. An interrupted study resumes."""
    from odpipeline.cli.studies import run_studies

    _finish(run_studies(_workspace(), names or [], months or []))


@app.command()
def ui(port: Annotated[int, typer.Option(min=1, max=65_535)] = 3000) -> None:
    """Start the Dagster UI and daemon on loopback, and serve the reports that the UI links to."""
    from odpipeline.defs.ui import start_ui

    start_ui(_workspace(), port)


@app.command()
def serve() -> None:
    """Serve only the reports and exports on loopback, for a Dagster UI that is started in another way."""
    from odpipeline.defs.file_server import server_of

    server_of(_workspace().data).serve_forever()


@app.command()
def lineage(
    month: Annotated[str, typer.Option(help="Such as 2025-05.")],
    candidate: Annotated[str | None, typer.Option(help="Only this candidate.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print everything, as JSON.")] = False,
) -> None:
    """Say why each epoch was accepted, against which reference, on which columns and from which files."""
    from odpipeline.cli.results import print_lineage

    workspace = _workspace()
    print_lineage(workspace, workspace.month(month), candidate, as_json=as_json)


@app.command()
def simulate(
    folder: Annotated[Path, typer.Argument(help="Where to write the workspace.")] = Path(),
    size: Literal["tiny", "demo", "paper"] = "demo",
    seed: int = 1,
    first_month: str = "2025-05",
    months: int = 1,
    sensors: Annotated[int | None, typer.Option(help="Overrides the size's.")] = None,
    detections: Annotated[int | None, typer.Option(help="Per month. Overrides the size's.")] = None,
    faults: Annotated[bool, typer.Option(help="Add flicker, shared identifiers and clock skew.")] = False,
    planted: Annotated[bool, typer.Option(help="Add weather, a strike, an event and an outage to find.")] = False,
) -> None:
    """Write a simulated city as a workspace. The size `paper` has 136 sensors and 17.7M detections."""
    from odpipeline.simulation.workspace import simulate as write_city

    with showing_progress():
        city = write_city(
            folder,
            size,
            seed=seed,
            first_month=first_month,
            months=months,
            sensors=sensors,
            detections=detections,
            faults=faults,
            planted=planted,
        )
    out.print(f"Simulated {city.detections:,} detections at {city.sensors:,} sensors over {city.days} days in {folder}")


@app.command()
def collect() -> None:
    """Subscribe to the MQTT broker under [collect], and land its messages in the raw folder."""
    from odpipeline.cli.collecting import collect_feed

    collect_feed(_workspace())


@app.command()
def purge(
    before: Annotated[str, typer.Option(metavar="MONTH", help="The first month to keep.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Remove the device-level tables of earlier months. Aggregates, decisions and reports stay."""
    from odpipeline.cli.purging import purge_before

    purge_before(_workspace(), before, yes=yes)


def main() -> None:
    # Dagster and numba make many objects that never die. Searching them for garbage takes a quarter of a short run.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except PipelineError as error:
        print_error(str(error))
        sys.exit(1)
