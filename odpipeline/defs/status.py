"""Shows in the Dagster UI which months are out of date. Left alone, Dagster shows only how their last runs ended."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import dagster as dg
import polars as pl

from odpipeline.defs.metadata import MonthMetadata, why
from odpipeline.defs.project import PUBLISHED, RELOAD, Project, shape_of
from odpipeline.defs.survey import MONTH_TAG, Survey
from odpipeline.engine.status import MonthStatus, month_status, months_to_show, statuses
from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.markdown import markdown_table
from odpipeline.warehouse.manifest import fingerprint

_UP_TO_DATE = "up_to_date"
_OUT_OF_DATE = "out_of_date"
# As much as a tick has time to parse. More is left to the job that reads new files.
_MOST_FILES_READ = 100
_MOST_BYTES_READ = 20_000_000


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
        "description": " ".join("{} is {}: {}".format(*row) for row in behind) or "No month is out of date.",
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
    events: list[Any] = []
    for month in survey.in_turn([one for one in months if one.key not in survey.running], before.get("resume_at", "")):
        status = month_status(workspace, month)
        if month.key in unread_months:
            status = status._replace(state="stale", reasons=["It has new or changed raw files, not yet read."])
        last_run = instance.get_run_ids(dg.RunsFilter(tags={MONTH_TAG: month.key}), limit=1)
        seen = [status.state, why(status), fingerprint([list(status.stale), last_run])]
        if shown.get(month.key) != seen:
            shown[month.key] = seen
            events += _labels(project, instance, MonthMetadata(project, workspace, month), status)
    outcome = _outcome({key: seen[:2] for key, seen in shown.items()})
    if shown != before.get("shown"):
        events.append(dg.AssetCheckEvaluation(project.key(PUBLISHED), _UP_TO_DATE, **outcome))
    return dg.SensorResult(
        asset_events=events,
        skip_reason=outcome["description"] if shape_of(workspace) == project.shape else RELOAD,
        cursor=json.dumps({"resume_at": survey.resume_at, "shown": shown}),
    )


def _read_if_few(survey: Survey) -> set[str | None]:
    """Reads the new raw files if there is time. If not, returns the months that they probably belong to."""
    unread_bytes = sum(stamp.size for stamp in survey.unread.values())
    if len(survey.unread) > _MOST_FILES_READ or unread_bytes > _MOST_BYTES_READ:
        return survey.index.pass_over(survey.unread)
    if survey.unread:
        survey.index.refresh()
    return set()


def _labels(
    project: Project, instance: dg.DagsterInstance, shown: MonthMetadata, status: MonthStatus
) -> Iterator[dg.AssetObservation]:
    """Puts the reason at the top of each out-of-date asset's page for the month, and takes it off again."""
    for name in [*project.monthly, PUBLISHED]:
        is_behind = status.state in ("stale", "failed") and (name in status.stale or name == PUBLISHED)
        label = {_OUT_OF_DATE: why(status)} if is_behind else {}
        if label or _is_labelled(instance, project.key(name), status.month):
            yield dg.AssetObservation(project.key(name), partition=status.month, metadata=label | shown.again(name))


def _is_labelled(instance: dg.DagsterInstance, key: dg.AssetKey, month: str) -> bool:
    partition = dg.AssetRecordsFilter(key, asset_partitions=[month])
    return any(
        record.asset_observation
        and _OUT_OF_DATE in record.asset_observation.metadata
        and not instance.fetch_materializations(partition._replace(after_storage_id=record.storage_id), 1).records
        for record in instance.fetch_observations(partition, limit=1).records
    )
