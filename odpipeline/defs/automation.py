"""What runs unattended: the monthly schedule, the watch on raw files, and the closing of dead runs."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import dagster as dg

from odpipeline.defs.instance import KILLED_TAG, close_dead_runs
from odpipeline.defs.runner import process_tag, run_config
from odpipeline.engine.raw_rows import months_with_data
from odpipeline.engine.selection import monthly, needed_for
from odpipeline.engine.staleness import MonthState
from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.errors import PipelineError
from odpipeline.settings.model import Settings
from odpipeline.sources.raw_index import stamp_of
from odpipeline.spacetime.months import Month
from odpipeline.steps.graph import steps_of
from odpipeline.warehouse.manifest import fingerprint

# Dagster does not export the type that define_asset_job returns.
type AssetJob = Any

_MONTH_TAG = "dagster/partition"
_UNFINISHED = [status for status in dg.DagsterRunStatus if status.name not in ("SUCCESS", "FAILURE", "CANCELED")]


def due_at(settings: Settings, month: Month) -> datetime:
    """When the grace period for a month's late data ends."""
    local_end = month.end.astimezone(ZoneInfo(settings.timezone))
    return (local_end + timedelta(days=settings.schedule.grace_days)).replace(hour=settings.schedule.hour)


def monthly_schedule(workspace: Workspace, job: AssetJob) -> dg.ScheduleDefinition:
    settings = workspace.settings

    @dg.schedule(
        name="monthly",
        cron_schedule=f"0 {settings.schedule.hour} {1 + settings.schedule.grace_days} * *",
        execution_timezone=settings.timezone,
        job=job,
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description="Runs last month once its grace period for late data has passed.",
    )
    def schedule(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        month = Month.containing(context.scheduled_execution_time, settings.timezone).shifted(-1)
        if month.key < settings.first_month:
            return dg.SkipReason(f"{month.key} is before first_month.")
        return dg.RunRequest(partition_key=month.key, run_config=run_config(keep_fresh=True))

    return schedule


def index_job(workspace: Workspace) -> dg.JobDefinition:
    @dg.op(description="Reads new and changed raw files once, to learn which months they touch.")
    def read_new_files(context: dg.OpExecutionContext) -> None:
        with workspace.scratch:
            context.instance.add_run_tags(context.run.run_id, process_tag(workspace, context.run.run_id))
            files = workspace.reloaded().raw_index.files()
        if faults := [f"{file.name}: {file.fault}" for file in files if file.fault]:
            raise dg.Failure("\n".join(faults))
        context.log.info(f"{len(files):,} raw files are indexed.")

    @dg.job(name="index_raw_files", executor_def=dg.in_process_executor)
    def job() -> None:
        read_new_files()

    return job


def raw_files_sensor(workspace: Workspace, month_job: AssetJob, indexing: dg.JobDefinition) -> dg.SensorDefinition:
    @dg.sensor(
        name="raw_files",
        jobs=[month_job, indexing],
        minimum_interval_seconds=workspace.settings.schedule.poll_seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Runs each month that is past its grace period and was missed, or whose files have changed.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> Iterator[dg.RunRequest | dg.SkipReason]:
        current = workspace.reloaded()
        close_dead_runs(context.instance, current)
        unfinished = context.instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED))
        index = current.raw_index_as_saved()
        stamps = {name: stamp_of(index.paths[name]) for name in index.unread()}
        quiet_since = time.time_ns() - current.settings.schedule.settle_seconds * 1e9
        settled = [name for name, (_, _, changed) in stamps.items() if changed <= quiet_since]
        if settled:
            # Parsing can take minutes, which a sensor's tick does not have.
            if not any(run.job_name == indexing.name for run in unfinished):
                attempt = int(time.time() // 3600)
                yield dg.RunRequest(job_name=indexing.name, run_key=fingerprint([stamps, attempt]))
            return
        busy = {run.tags.get(_MONTH_TAG) for run in unfinished} | index.pass_over(stamps)
        current.raw_index = index
        due = [month for month in months_with_data(current) if due_at(current.settings, month) <= datetime.now(UTC)]
        requests = [_request(context, current, month, month_job) for month in due if month.key not in busy]
        yield from filter(None, requests)
        if not any(requests):
            growing = f" {len(stamps)} raw files are still being written." if stamps else ""
            yield dg.SkipReason(f"No month needs a run.{growing}")

    return sensor


def _request(
    context: dg.SensorEvaluationContext, workspace: Workspace, month: Month, job: AssetJob
) -> dg.RunRequest | None:
    steps, state = steps_of(workspace.settings), MonthState(workspace, month)
    if any(manifest.overrides for manifest in state.manifests.values()):
        return None  # someone chose these settings in the Launchpad; `odpipeline run` returns to the file's
    wanted = needed_for(steps, monthly(steps))
    try:
        stale = state.plan(wanted)
        inputs = [state.inputs(step).model_dump(include={"code", "settings", "files"}) for step in wanted if stale]
    except PipelineError as error:
        context.log.warning(f"{month.key} cannot run: {error}")
        return None
    if not stale:
        return None
    # A month that fails is asked for again only once something about it has changed, or its run was killed.
    killed = context.instance.get_runs_count(dg.RunsFilter(tags={_MONTH_TAG: month.key, KILLED_TAG: "true"}))
    progress = {name: manifest.folder for name, manifest in state.manifests.items()}
    return dg.RunRequest(
        run_key=f"{month.key}-{fingerprint([inputs, stale, progress, min(killed, 3)])}",
        job_name=job.name,
        partition_key=month.key,
        asset_selection=[dg.AssetKey(name) for name in stale],
        run_config=run_config(keep_fresh=True),
    )
