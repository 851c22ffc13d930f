"""Keeps the Dagster UI in step with the warehouse. Left alone, Dagster shows only how each month's last run ended."""

import json
from dataclasses import replace
from collections.abc import Iterable, Iterator

import dagster as dg

from odpipeline.defs import checks
from odpipeline.defs.metadata import MonthMetadata, why
from odpipeline.defs.project import PUBLISHED, RELOAD, Project, shape_of
from odpipeline.defs.survey import MONTH_TAG, Survey
from odpipeline.engine.status import MonthStatus, month_status, months_to_run
from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.errors import PipelineError
from odpipeline.spacetime.months import Month
from odpipeline.warehouse.manifest import fingerprint

type AssetEvent = dg.AssetMaterialization | dg.AssetObservation | dg.AssetCheckEvaluation

_OUT_OF_DATE = "out_of_date"
# As much as a tick has time to parse. More is left to the job that reads new files.
_MOST_FILES_READ = 100
_MOST_BYTES_READ = 20_000_000


def status_sensor(project: Project) -> dg.SensorDefinition:
    @dg.sensor(
        name=project.name("month_status"),
        minimum_interval_seconds=project.workspace.settings.schedule.poll_seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Shows which months are out of date, and why, as the check up_to_date. It launches nothing.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        try:
            with project.workspace.reloaded().read_only() as workspace:
                return _tick(context, project, workspace)
        except PipelineError as error:
            return dg.SensorResult(skip_reason=str(error))

    return sensor


def _tick(context: dg.SensorEvaluationContext, project: Project, workspace: Workspace) -> dg.SensorResult:
    """The cursor holds where to resume, and for each month a fingerprint of what was last shown."""
    resume_at, shown = json.loads(context.cursor or '["", {}]')
    instance, survey = context.instance, Survey(context.instance, workspace)
    unread_months = _read_if_few(survey)
    partitions = set(project.months.get_partition_keys()) - survey.running
    events: list[AssetEvent] = []
    failing = []
    for month in survey.in_turn([month for month in months_to_run(workspace) if month.key in partitions], resume_at):
        status = month_status(workspace, month)
        if month.key in unread_months:
            status = replace(status, state="stale", reasons=["it has new or changed raw files, not yet read"])
        check = dg.AssetCheckEvaluation(project.key(PUBLISHED), partition=month.key, **checks.up_to_date(status))
        failing += [] if check.passed else [check]
        last_run = instance.get_run_ids(dg.RunsFilter(tags={MONTH_TAG: month.key}), limit=1)
        if shown.get(month.key) != (situation := fingerprint([check.description, list(status.stale), last_run])):
            shown[month.key] = situation
            sound = [*project.monthly, PUBLISHED] if check.passed else []
            events += corrections(project, instance, workspace, month, sound)
            events += _labels(project, instance, MonthMetadata(project, workspace, month), status)
            events.append(check)
    if events and failing and events[-1] not in failing:
        # The asset graph shows only the latest evaluation of a check, whichever month it is of.
        events.append(failing[-1])
    reload = [RELOAD] if shape_of(workspace) != project.shape else []
    return dg.SensorResult(
        asset_events=events,
        skip_reason=" ".join([*reload, *(str(check.description) for check in failing)]) or "No month is out of date.",
        cursor=json.dumps([survey.resume_at, shown]),
    )


def _read_if_few(survey: Survey) -> set[str | None]:
    """Reads the new raw files if there is time. If not, returns the months that they probably belong to."""
    if len(survey.unread) > _MOST_FILES_READ or sum(size for size, *_ in survey.unread.values()) > _MOST_BYTES_READ:
        return survey.index.pass_over(survey.unread)
    if survey.unread:
        survey.index.refresh(save=False)
    return set()


def _labels(
    project: Project, instance: dg.DagsterInstance, shown: MonthMetadata, status: MonthStatus
) -> Iterator[dg.AssetObservation]:
    """Puts the reason at the top of each out-of-date asset's page for the month, and takes it off again."""
    for name in [*project.monthly, PUBLISHED]:
        is_stale = name in status.stale or (status.state != "current" and name == PUBLISHED)
        label = {_OUT_OF_DATE: why(status)} if is_stale and status.state != "missing" else {}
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


def corrections(
    project: Project, instance: dg.DagsterInstance, workspace: Workspace, month: Month, sound: Iterable[str]
) -> Iterator[AssetEvent]:
    """Events for those of the `sound` assets that Dagster shows as failed or missing.

    That happens when a fault is undone and so nothing needs recomputing, after a failed trial, or if history is lost.
    """
    shown = MonthMetadata(project, workspace, month)
    for name in sound:
        if name != PUBLISHED and name not in shown.manifests:
            continue
        key, step = project.key(name), project.steps.get(name)
        known = instance.get_status_by_partition(key, [month.key], project.months) or {}
        if known.get(month.key) not in (None, dg.AssetPartitionStatus.FAILED):
            continue
        yield dg.AssetMaterialization(
            key,
            partition=month.key,
            metadata=shown.of_step(step, kept=True) if step else shown.of_published(),
            tags={"dagster/data_version": shown.data_version(name)},
        )
        for result in checks.results(step, shown.manifests[name]) if step else []:
            outcome = {field: getattr(result, field) for field in ("passed", "description", "severity", "metadata")}
            yield dg.AssetCheckEvaluation(key, str(result.check_name), partition=month.key, **outcome)
