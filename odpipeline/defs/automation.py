"""What runs unattended: the monthly schedule, and the sensor that watches the raw files."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import dagster as dg

from odpipeline.defs import checks
from odpipeline.defs.instance import KILLED_TAG, close_dead_runs, not_green
from odpipeline.defs.metadata import why
from odpipeline.defs.project import PUBLISHED, RELOAD, Project, shape_of
from odpipeline.defs.runner import process_tags, run_config, workspace_tag
from odpipeline.defs.survey import Survey
from odpipeline.engine.staleness import MonthState
from odpipeline.engine.status import MonthStatus, month_status, months_to_show
from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.errors import PipelineError
from odpipeline.settings.model import Settings
from odpipeline.spacetime.months import Month
from odpipeline.warehouse.manifest import fingerprint

# Dagster does not export the type that define_asset_job returns.
type AssetJob = Any

_SITUATION_TAG = "odpipeline/situation"
_MOST_ATTEMPTS = 4
_MOST_REMARKS = 12


def due_at(settings: Settings, month: Month) -> datetime:
    """When the grace period for a month's late data ends."""
    local_end = month.end.astimezone(ZoneInfo(settings.timezone))
    return (local_end + timedelta(days=settings.schedule.grace_days)).replace(hour=settings.schedule.hour)


def monthly_schedule(project: Project, job: AssetJob) -> dg.ScheduleDefinition:
    settings = project.workspace.settings

    @dg.schedule(
        name=project.name("monthly"),
        cron_schedule=f"0 {settings.schedule.hour} {1 + settings.schedule.grace_days} * *",
        execution_timezone=settings.timezone,
        job=job,
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description="Runs last month once its grace period for late data has passed.",
    )
    def schedule(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        month = Month.containing(context.scheduled_execution_time, settings.timezone).shifted(-1)
        if not settings.first_month <= month.key <= (settings.last_month or month.key):
            return dg.SkipReason(f"{month.key} is before first_month or after last_month.")
        return dg.RunRequest(partition_key=month.key, run_config=run_config(project, keep_fresh=True))

    return schedule


def index_job(project: Project) -> dg.JobDefinition:
    workspace = project.workspace

    @dg.op(name=project.name("read_new_files"), description="Reads new and changed raw files, to learn their months.")
    def read_new_files(context: dg.OpExecutionContext) -> None:
        with workspace.scratch:
            context.instance.add_run_tags(context.run.run_id, process_tags(workspace, context.run.run_id))
            current = workspace.reloaded()
            if faults := _faults(current):
                raise dg.Failure("\n".join(faults))
            context.log.info(f"{len(current.raw_index):,} raw files are indexed.")

    @dg.job(name=project.name("index_raw_files"), executor_def=dg.in_process_executor, tags=workspace_tag(workspace))
    def job() -> None:
        read_new_files()

    return job


def _faults(workspace: Workspace) -> list[str]:
    return [f"{file.name}: {file.fault}" for file in workspace.raw_index.suspects() if file.fault]


def raw_files_sensor(project: Project, month_job: AssetJob, indexing: dg.JobDefinition) -> dg.SensorDefinition:
    @dg.sensor(
        name=project.name("raw_files"),
        jobs=[month_job, indexing],
        minimum_interval_seconds=project.workspace.settings.schedule.poll_seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Runs each month that is past its grace period and was missed, or is out of date.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> Iterator[dg.RunRequest | dg.SkipReason]:
        try:
            answers = list(_requests_and_remarks(context, project, month_job.name, indexing.name))
        except PipelineError as error:
            answers = [f"Nothing can run: {error}"]
        remarks = " ".join([answer for answer in answers if isinstance(answer, str)][:_MOST_REMARKS])
        if requests := [answer for answer in answers if isinstance(answer, dg.RunRequest)]:
            if remarks:
                context.log.warning(remarks)
            yield from requests
        else:
            yield dg.SkipReason(remarks or "No month needs a run.")

    return sensor


def _requests_and_remarks(
    context: dg.SensorEvaluationContext, project: Project, month_job: str, index_job: str
) -> Iterator[dg.RunRequest | str]:
    """The runs to launch, and in words whatever is out of date but gets no run."""
    workspace = project.workspace.reloaded()
    close_dead_runs(context.instance, workspace)
    if shape_of(workspace) != project.shape:
        raise PipelineError(RELOAD)
    survey = Survey(context.instance, workspace)
    quiet_since = time.time_ns() - workspace.settings.schedule.settle_seconds * 1e9
    if any(stamp.changed_ns <= quiet_since for stamp in survey.unread.values()):
        # Parsing can take minutes, which a sensor's tick does not have.
        if any(run.job_name == index_job for run in survey.unfinished):
            yield "New raw files are being read."
        else:
            yield dg.RunRequest(job_name=index_job, run_key=fingerprint([survey.unread, time.time() // 3600]))
        return
    growing = survey.index.pass_over(survey.unread)
    if survey.unread:
        yield f"Waiting for {len(survey.unread):,} raw files to settle, such as {min(survey.unread)}."
    unexplained = _faults(workspace)
    due = [month for month in months_to_show(workspace) if due_at(workspace.settings, month) <= datetime.now(UTC)]
    to_show_again = not_green(context.instance, project, [*project.monthly, PUBLISHED], due)
    for month in survey.in_turn([month for month in due if month.key not in growing], context.cursor or ""):
        if month.key in survey.running:
            yield f"{month.key} is running."
        elif (status := month_status(workspace, month)).blocked:
            unexplained = [fault for fault in unexplained if fault not in status.blocked]
            yield f"{month.key} is blocked: {status.blocked}"
        elif status.needs_run or to_show_again[month]:
            assets = list(dict.fromkeys([*status.stale, *to_show_again[month], PUBLISHED]))
            yield _request(context.instance, project, MonthState(workspace, month), status, assets, month_job)
    yield from unexplained
    if survey.resume_at:
        yield f"The next tick goes on from {survey.resume_at}."
    context.update_cursor(survey.resume_at or None)


def _request(
    instance: dg.DagsterInstance, project: Project, state: MonthState, status: MonthStatus, assets: list[str], job: str
) -> dg.RunRequest | str:
    """A month that fails is asked for again only once something about it has changed, or if its run was killed."""
    inputs = [state.inputs(state.workspace.steps[name]).model_dump() for name in status.stale]
    stored = {name: manifest.folder for name, manifest in state.manifests.items()}
    situation = {_SITUATION_TAG: fingerprint([str(state.store.folder), inputs, stored, list(status.stale)])}
    tried = instance.get_runs(dg.RunsFilter(tags=situation), limit=_MOST_ATTEMPTS)
    if len(tried) == _MOST_ATTEMPTS or (tried and not tried[0].is_success and KILLED_TAG not in tried[0].tags):
        return (
            f"{status.month} is {status.state} after run {tried[0].run_id[:8]}, and waits for a change or for "
            f"`odpipeline run`: {why(status)}"
        )
    return dg.RunRequest(
        run_key=f"{status.month}-{situation[_SITUATION_TAG]}-{len(tried)}",
        job_name=job,
        partition_key=status.month,
        asset_selection=[project.key(name) for name in assets],
        asset_check_keys=checks.keys(project, assets),
        run_config=run_config(project, keep_fresh=True),
        tags=situation,
    )
