"""The workspace's own Dagster instance, which the command line and the UI share."""

import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg

from odpipeline.defs.event_log import instance_at
from odpipeline.defs.project import PUBLISHED, Project
from odpipeline.defs.runner import PROCESS_TAG, WORKSPACE_TAG
from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.machine import usable_cpus, usable_memory
from odpipeline.spacetime.months import Month
from odpipeline.warehouse import durable

KILLED_TAG = "odpipeline/killed"
_GIB_PER_RUN = 8
_BYTES_LEFT_ON_A_FULL_DISK = 2_000_000
_SECONDS_TO_START = 600
_IN_PROGRESS = [getattr(dg.DagsterRunStatus, name) for name in ("NOT_STARTED", "STARTING", "STARTED", "CANCELING")]

_DAGSTER_YAML = """\
telemetry:
  enabled: false
nux:
  enabled: false

# A large month needs up to {gib} GiB and two cores. Allow as many at once as the machine has room for.
concurrency:
  runs:
    max_concurrent_runs: {runs}
"""


def prepare_home(workspace: Workspace) -> Path:
    if not (settings := workspace.dagster_home / "dagster.yaml").exists():
        room = min(usable_memory() // (_GIB_PER_RUN * 2**30), usable_cpus() // 2)
        durable.write_text(settings, _DAGSTER_YAML.format(gib=_GIB_PER_RUN, runs=max(room, 1)))
    return workspace.dagster_home


@contextmanager
def storage_failures_explained(workspace: Workspace) -> Iterator[None]:
    try:
        yield
    except PipelineError:
        raise
    except Exception as error:  # noqa: BLE001  (each storage driver has exceptions of its own)
        home = workspace.dagster_home
        cause = str(error).partition("Stack Trace")[0].partition("[SQL")[0].strip()
        if shutil.disk_usage(home).free < _BYTES_LEFT_ON_A_FULL_DISK:
            cause = "No space left on device"
        raise PipelineError(
            f"Dagster's storage, as {home / 'dagster.yaml'} sets it, failed: {cause}. Earlier results are as they were."
        ) from None


def open_instance(workspace: Workspace) -> dg.DagsterInstance:
    # Two first runs would otherwise both create Dagster's tables.
    with workspace.lock("dagster"):
        home = prepare_home(workspace)
        with storage_failures_explained(workspace):
            return instance_at(home)


def not_green(
    instance: dg.DagsterInstance, project: Project, names: Iterable[str], months: list[Month]
) -> dict[Month, list[str]]:
    """Those of the assets whose results are stored for a month, though Dagster shows them as failed or missing.

    That happens when a fault is undone and so nothing is stale, after a failed trial, and when Dagster's history is
    new. Running them again computes nothing, and turns them green.
    """
    found: dict[Month, list[str]] = {month: [] for month in months}
    for name in names:
        shown = instance.get_status_by_partition(project.key(name), [one.key for one in months], project.months) or {}
        for month in months:
            is_green = shown.get(month.key) not in (None, dg.AssetPartitionStatus.FAILED)
            if not is_green and (name == PUBLISHED or project.workspace.store(month).manifest(name)):
                found[month].append(name)
    return found


def is_anothers(run: dg.DagsterRun, workspace: Workspace) -> bool:
    """Whether the run is of another workspace. A folder that is gone is taken to be this one's, before it moved."""
    root = Path(run.tags.get(WORKSPACE_TAG, workspace.root))
    return root != workspace.root and root.exists()


def close_dead_runs(instance: dg.DagsterInstance, workspace: Workspace) -> None:
    """Fails our runs whose process is gone, which would otherwise hold their place in the queue for ever."""
    for record in instance.get_run_records(dg.RunsFilter(statuses=_IN_PROGRESS)):
        run = record.dagster_run
        if is_anothers(run, workspace) or run.tags.keys().isdisjoint([WORKSPACE_TAG, PROCESS_TAG]):
            continue
        tagged_run, _, process = run.tags.get(PROCESS_TAG, "").partition(" ")
        if tagged_run == run.run_id:
            is_dead = not workspace.scratch.is_alive(process)
        else:
            is_dead = time.time() - record.update_timestamp.timestamp() > _SECONDS_TO_START
        if is_dead and (latest := instance.get_run_by_id(run.run_id)) and not latest.is_finished:
            instance.add_run_tags(run.run_id, {KILLED_TAG: "true"})
            instance.report_run_failed(run, "Its process ended before the run did. Stored results are unharmed.")
    workspace.scratch.remove_abandoned()
