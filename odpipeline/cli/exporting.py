"""The export command: the monthly export files, for any months, kind of day, hours and zones."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from odpipeline.cli.console import err, out, printable
from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.wording import some_of

if TYPE_CHECKING:
    from odpipeline.engine.result import Result
    from odpipeline.engine.workspace import Workspace
    from odpipeline.mobility.zones import Zones
    from odpipeline.spacetime.months import Month
    from odpipeline.steps.shared.selected_travel import Selection


def export(
    folder: Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to write the files to.")],
    months: Annotated[
        list[str] | None,
        typer.Option(
            "--month", help="A month (2025-05) or a range (2025-01..2025-06); repeatable. Default: all that are stored."
        ),
    ] = None,
    days: Annotated[Literal["working", "rest"] | None, typer.Option(help="Only this kind of day.")] = None,
    hours: Annotated[
        str, typer.Option(metavar="FROM-TO", help="Only departures in these hours: 7-10 is 07:00 until 10:00.")
    ] = "0-24",
    zones: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Polygons to add the sensors up by, in any common GIS format.")
    ] = None,
    zone_field: Annotated[str | None, typer.Option(metavar="NAME", help="The field that holds a zone's id.")] = None,
) -> None:
    """Write flows and matrices for any months, kind of day, hours and zones, under the disclosure rules."""
    from odpipeline.engine.failures import storage_faults_explained
    from odpipeline.steps.graph import open_workspace
    from odpipeline.steps.shared.selected_travel import Selection

    workspace, span = open_workspace(), _parsed_hours(hours)
    _refuse_others_files(workspace, folder)
    polygons = _read_zones(workspace, zones, zone_field)
    with ExitStack() as held, storage_faults_explained(workspace):
        chosen = _chosen_months(workspace, months)
        for month in chosen:
            held.enter_context(workspace.holding(month))
        results = {month.key: _stored_results(workspace, month) for month in chosen}
        selection = Selection(workspace.settings, results, days, span, polygons)
        about = {"months": list(results), "days": days, "hours": "{}-{}".format(*span), "zones": zones and zones.name}
        _print_summary(selection, _write(workspace, selection, folder, about), folder)


def _parsed_hours(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d\d?)(?::00)?-(\d\d?)(?::00)?", text.strip())
    start, end = map(int, found.groups()) if found else (0, 0)
    if start == end or start > 23 or end > 24:
        raise PipelineError(f"--hours {text} is not a range of whole hours. Write it like 7-10, or 22-6 for a night.")
    return start, end


def _refuse_others_files(workspace: Workspace, folder: Path) -> None:
    from odpipeline.reporting.exports import FILES

    target = folder.resolve()
    monthly = [workspace.data / "exports" / month.key for month in workspace.stored_months()]
    if any(target.is_relative_to(ours) for ours in (workspace.warehouse, *monthly)):
        raise PipelineError(f"{folder} is written by `odpipeline run`. Choose another folder for --out.")
    if file := next((path for path in (target, *target.parents) if path.is_file()), None):
        raise PipelineError(f"{file} is a file, and --out needs a folder.")
    if (taken := [name for name in FILES if (target / name).exists()]) and "suppression.json" not in taken:
        raise PipelineError(f"{folder / taken[0]} is not from an earlier export. Choose another folder for --out.")


def _read_zones(workspace: Workspace, path: Path | None, field: str | None) -> Zones | None:
    """The workspace's own zone file is read as its settings say."""
    if not path:
        if field:
            raise PipelineError("--zone-field needs --zones.")
        return None
    from odpipeline.mobility.zone_files import read_zones
    from odpipeline.settings.movement import Zoning

    if not path.is_file():
        raise PipelineError(f"--zones: there is no file {path}.")
    own = workspace.settings.zones
    is_own = own and (workspace.root / own.path).resolve() == path.resolve()
    zoning = own if own and is_own else Zoning(path=str(path.resolve()))
    if field:
        zoning = zoning.model_copy(update={"columns": {**zoning.columns, "zone": field}})
    try:
        return read_zones(workspace.root, zoning)
    except PipelineError as error:
        raise PipelineError(str(error).replace('columns = { zone = "theirs" }', "--zone-field NAME")) from None


def _chosen_months(workspace: Workspace, keys: list[str] | None) -> list[Month]:
    from odpipeline.cli.running import named_months

    stored = [month for month in workspace.stored_months() if "od_tensor" in workspace.store(month).published()]
    chosen = named_months(workspace, keys) if keys else stored
    if missing := [month.key for month in chosen if month not in stored]:
        raise PipelineError(f"There are no results for {', '.join(missing)}. Run `odpipeline run`, or leave them out.")
    if not chosen:
        raise PipelineError("There are no results to export yet. Run `odpipeline run` first.")
    return chosen


def _stored_results(workspace: Workspace, month: Month) -> dict[str, Result]:
    from odpipeline.engine.result import Result

    store = workspace.store(month)
    whole = {step: Result(store, found) for step, found in store.published().items() if store.is_whole(found)}
    if not {"sensors", "od_tensor"} <= set(whole):
        raise PipelineError(f"The stored tables of {month.key} are damaged. Run `odpipeline run --month {month.key}`.")
    return whole


def _write(workspace: Workspace, selection: Selection, folder: Path, about: dict[str, Any]) -> dict[str, Any]:
    """Returns what suppression.json says."""
    from odpipeline.reporting.exports import write_files
    from odpipeline.reporting.suppression import suppression
    from odpipeline.reporting.travel import place_ids
    from odpipeline.steps.exports import decision_rows, statement
    from odpipeline.steps.shared.zone_numbers import with_zone_numbers

    places, keys, outside = selection.places, list(selection.months), selection.sensors_outside
    if selection.zones and selection.is_all_outside:
        raise PipelineError(f"{about['zones']}: no sensor has coordinates that lie in one of its zones.")
    numbered = places.with_row_index("zone", 1) if selection.zones else with_zone_numbers(workspace, places)
    flows, days = selection.flows(), sum(map(len, selection.days_with_data.values()))
    month = {"month": keys[0] if len(keys) == 1 else f"{keys[0]}..{keys[-1]}"}
    withheld = statement(
        suppression(flows, workspace.settings.privacy.min_devices),
        days,
        selection.partial_days,
        exact=selection.is_whole_month,
    )
    withheld |= {"selection": about | {"sensors_outside_zones": outside, "purged": selection.purged}}
    folder.mkdir(parents=True, exist_ok=True)
    write_files(
        folder,
        flows.published.with_columns(place_ids(places["sensor"])),
        numbered,
        list(selection.periods),
        month | {"decisions": decision_rows(selection.months)},
        month | withheld,
    )
    return withheld


def _print_summary(selection: Selection, withheld: dict[str, Any], folder: Path) -> None:
    pairs, periods = withheld["pairs"], withheld["periods"]
    out.print(
        printable(f"Flows written to {folder}: {pairs['published']:,}. Days with data: {withheld['days_with_data']}.")
    )
    out.print(
        f"Withheld: {pairs['withheld_share']:.1%} of the trips from flows.csv, "
        f"and about {periods['withheld_share']:.1%} from the matrices."
    )
    if withheld["pairs_rounded_to"] > 1:
        out.print(f"Every count is rounded to {withheld['pairs_rounded_to']}.")
    if purged := selection.purged:
        err.print(f"Purged: {', '.join(purged)}. Flows whose devices can no longer be counted are withheld.")
    if outside := selection.sensors_outside:
        some = some_of(outside)
        err.print(printable(f"Warning: trips to or from these sensors are left out, as they are in no zone: {some}"))
