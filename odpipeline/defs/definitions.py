"""A workspace's assets, jobs, schedule and sensors."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import dagster as dg

from odpipeline.defs import automation, checks, status
from odpipeline.defs.assets import published_asset, step_asset
from odpipeline.defs.project import PUBLISHED, Project, partitions_of
from odpipeline.defs.runner import RUNNER, runner_resource, workspace_tag
from odpipeline.defs.tables import TABLES, tables_io_manager
from odpipeline.steps.graph import open_workspace

MONTH_JOB = "month"
STUDIES_JOB = "studies"

type Feed = str | dg.AssetKey | dg.AssetSpec | dg.AssetsDefinition | dg.AssetDep


def load(
    folder: str | PathLike[str],
    key_prefix: str | Sequence[str] | None = None,
    upstream: Feed | Iterable[Feed] | None = None,
) -> dg.Definitions:
    """The definitions of the workspace in `folder`, to merge with your own. They set no default of yours.

    `key_prefix` goes before every asset key, and before the names of groups, jobs, sensors and resources, so that
    several workspaces can share a project. `upstream` is your asset, or assets, that write the raw files.
    """
    is_one = isinstance(upstream, str | dg.AssetKey | dg.AssetSpec | dg.AssetsDefinition | dg.AssetDep)
    feeds: Any = [upstream] if is_one else upstream or []
    return build_definitions(Project(open_workspace(Path(folder)), key_prefix), list(feeds))


def months(folder: str | PathLike[str]) -> dg.MonthlyPartitionsDefinition:
    """The partitions of every asset of the workspace in `folder`. Their keys are like 2025-05."""
    return partitions_of(open_workspace(Path(folder)).settings)


def build_definitions(project: Project, feeds: Sequence[Feed] = (), *, alone: bool = False) -> dg.Definitions:
    """If they stand `alone`, runs launched from the asset graph are ours too, and take our executor."""
    month_job = _job(project, MONTH_JOB, [*project.monthly, PUBLISHED], "A whole month, from raw files to the report.")
    jobs = [month_job, indexing := automation.index_job(project)]
    if studies := [name for name in project.steps if name not in project.monthly]:
        jobs.append(_job(project, STUDIES_JOB, studies, "The studies of a month that has been run."))
    return dg.Definitions(
        assets=[*(step_asset(project, step, feeds) for step in project.steps.values()), published_asset(project)],
        asset_checks=[status.up_to_date_check(project)],
        jobs=jobs,
        schedules=[automation.monthly_schedule(project, month_job)],
        sensors=[automation.raw_files_sensor(project, month_job, indexing), status.status_sensor(project)],
        resources={
            project.name(RUNNER): runner_resource(project, owns_every_run=alone),
            project.name(TABLES): tables_io_manager(project),
        },
        executor=dg.in_process_executor if alone else None,
    )


def _job(project: Project, name: str, assets: list[str], description: str) -> automation.AssetJob:
    return dg.define_asset_job(
        project.name(name),
        dg.AssetSelection.assets(*map(project.key, assets)).without_checks()
        | dg.AssetSelection.checks(*checks.keys(project, assets)),
        description=description,
        tags=workspace_tag(project.workspace),
        # The steps use every core themselves, so a process for each would only add seconds.
        executor_def=dg.in_process_executor,
    )


@dg.definitions
def defs() -> dg.Definitions:
    """For the workspace that ODPIPELINE_WORKSPACE names, or else the current folder."""
    return build_definitions(Project(open_workspace()), alone=True)
