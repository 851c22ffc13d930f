"""Shows in the Dagster UI which months are out of date. Left alone, Dagster shows only how their last runs ended."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import dagster as dg
import polars as pl

from odpipeline.defs.metadata import why
from odpipeline.defs.project import PUBLISHED, RELOAD, Project, shape_of
from odpipeline.defs.survey import MONTH_TAG, Survey
from odpipeline.engine.delivery import undelivered
from odpipeline.engine.status import MonthStatus, month_status, months_to_show, statuses
from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.markdown import markdown_table
from odpipeline.spacetime.months import Month
from odpipeline.warehouse.manifest import fingerprint

_UP_TO_DATE = "up_to_date"
_STATE = "state"
_CURRENT = "Up to date."
# As much as a tick has time to parse. More is left to the job that reads new files.
_MOST_FILES_READ = 100
_MOST_BYTES_READ = 20_000_000
_MOST_OBSERVATIONS_READ = 20


def up_to_date_check(project: Project) -> dg.AssetChecksDefinition:
    """It covers all months at once, since Dagster lets a sensor evaluate a per-month check only one time."""

    @dg.asset_check(
        asset=project.key(PUBLISHED),
        name=_UP_TO_DATE,
        description="Every month is current, as `odpipeline status` would say. A sensor keeps this answer fresh.",
    )
    def check() -> dg.AssetCheckResult:
        with project.workspace.read_only() as workspace:
            return dg.AssetCheckResult(**_outcome({one.month: (one.state, why(one)) for one in statuses(workspace)}))

    return check


def _outcome(months: Mapping[str, Iterable[str]]) -> dict[str, Any]:
    """`months` has the state and the reasons of each."""
    rows = pl.DataFrame([(key, *months[key]) for key in sorted(months)], ["month", "state", "reasons"], orient="row")
    behind = [row for row in rows.iter_rows() if row[1] != "current"]
    return {
        "passed": not behind,
        "severity": dg.AssetCheckSeverity["ERROR" if any(row[1] == "failed" for row in behind) else "WARN"],
        "description": "\n\n".join("{} is {}: {}".format(*row) for row in behind) or "No month is out of date.",
        "metadata": {"months": dg.MetadataValue.md(markdown_table(rows))},
    }


def status_sensor(project: Project) -> dg.SensorDefinition:
    @dg.sensor(
        name=project.name("month_status"),
        minimum_interval_seconds=project.workspace.settings.schedule.poll_seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Shows which months are out of date, and why. It launches nothing.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        try:
            with project.workspace.read_only() as workspace:
                return _tick(context, project, workspace)
        except PipelineError as error:
            check = dg.AssetCheckEvaluation(project.key(PUBLISHED), _UP_TO_DATE, False, description=str(error))
            cursor = json.dumps({"error": str(error)})
            events = [] if cursor == context.cursor else [check]
            return dg.SensorResult(skip_reason=str(error), asset_events=events, cursor=cursor)

    return sensor


def _tick(context: dg.SensorEvaluationContext, project: Project, workspace: Workspace) -> dg.SensorResult:
    """The cursor holds where to resume, and what was last shown of each month, with the run that it was shown after."""
    before, instance = json.loads(context.cursor or "{}"), context.instance
    survey = Survey(instance, workspace)
    unread_months = _read_if_few(survey)
    months = months_to_show(workspace)
    shown = {key: seen for key, seen in before.get("shown", {}).items() if workspace.month(key) in months}
    shown = {month.key: ["running", "A run is under way."] for month in months if month.key in survey.running} | shown
    events: list[Any] = []
    for month in survey.in_turn([one for one in months if one.key not in survey.running], before.get("resume_at", "")):
        status = month_status(workspace, month)
        if month.key in unread_months:
            status = status._replace(state="stale", reasons=["It has new or changed raw files, not yet read."])
        last_run = instance.get_run_ids(dg.RunsFilter(tags={MONTH_TAG: month.key}), limit=1)
        seen = [status.state, why(status), fingerprint([list(status.stale), last_run])]
        if shown.get(month.key) != seen:
            shown[month.key] = seen
            events += _labels(project, instance, _behind(workspace, month, status), status)
    states = {key: seen[:2] for key, seen in shown.items()}
    if unread := bool(unread_months):
        states["Some raw data"] = ["unread", "the job index_raw_files has yet to learn which months it belongs to."]
    outcome = _outcome(states)
    if (shown, unread) != (before.get("shown"), before.get("unread")):
        events.append(dg.AssetCheckEvaluation(project.key(PUBLISHED), _UP_TO_DATE, **outcome))
    return dg.SensorResult(
        asset_events=events,
        skip_reason=outcome["description"] if shape_of(workspace) == project.shape else RELOAD,
        cursor=json.dumps({"resume_at": survey.resume_at, "shown": shown, "unread": unread}),
    )


def _read_if_few(survey: Survey) -> set[str | None]:
    """Reads the new raw files if there is time. If not, returns the months that they probably belong to."""
    unread_bytes = sum(stamp.size for stamp in survey.unread.values())
    if len(survey.unread) > _MOST_FILES_READ or unread_bytes > _MOST_BYTES_READ:
        return survey.index.pass_over(survey.unread)
    if survey.unread:
        survey.index.refresh()
    return set()


def _behind(workspace: Workspace, month: Month, status: MonthStatus) -> set[str]:
    """The assets that are out of date."""
    if status.state in ("current", "missing"):
        return set()
    if status.blocked:
        return {*workspace.steps, PUBLISHED}
    store = workspace.store(month)
    lacking = {name for name, shown in store.published().items() if undelivered(store, [shown], workspace.data)}
    return {*status.stale, *lacking, PUBLISHED}


def _labels(
    project: Project, instance: dg.DagsterInstance, behind: set[str], status: MonthStatus
) -> Iterator[dg.AssetObservation]:
    """Puts the reason at the top of each out-of-date asset's page for the month.

    The UI shows every key that was observed since the asset last ran, so a label can be replaced but not removed.
    """
    for name in [*project.monthly, PUBLISHED]:
        label = f"Out of date. {why(status)}" if name in behind else _CURRENT
        if label != _label_shown(instance, project.key(name), status.month):
            yield dg.AssetObservation(project.key(name), partition=status.month, metadata={_STATE: label})


def _label_shown(instance: dg.DagsterInstance, key: dg.AssetKey, month: str) -> object:
    partition = dg.AssetRecordsFilter(key, asset_partitions=[month])
    for record in instance.fetch_observations(partition, limit=_MOST_OBSERVATIONS_READ).records:
        if record.asset_observation and _STATE in record.asset_observation.metadata:
            reruns = instance.fetch_materializations(partition._replace(after_storage_id=record.storage_id), limit=1)
            return _CURRENT if reruns.records else record.asset_observation.metadata[_STATE].value
    return _CURRENT
