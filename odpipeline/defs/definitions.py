"""The workspace's assets, jobs, schedule and sensor."""

import dagster as dg

from odpipeline.defs import automation
from odpipeline.defs.assets import step_asset
from odpipeline.defs.runner import RUNNER, runner_resource
from odpipeline.engine.selection import monthly
from odpipeline.engine.workspace import Workspace
from odpipeline.steps.graph import steps_of

MONTH_JOB = "month"
STUDIES_JOB = "studies"


def build_definitions(workspace: Workspace) -> dg.Definitions:
    settings = workspace.settings
    steps = steps_of(settings)
    months = dg.MonthlyPartitionsDefinition(settings.first_month, timezone=settings.timezone, fmt="%Y-%m", end_offset=1)
    month_job = dg.define_asset_job(
        MONTH_JOB, monthly(steps), description="A whole month, from raw files to the report."
    )
    jobs = [month_job]
    if on_demand := [name for name in steps if name not in monthly(steps)]:
        jobs.append(
            dg.define_asset_job(STUDIES_JOB, on_demand, description="The studies of a month that has been run.")
        )
    indexing = automation.index_job(workspace)
    return dg.Definitions(
        assets=[step_asset(workspace, steps, step, months) for step in steps.values()],
        jobs=[*jobs, indexing],
        schedules=[automation.monthly_schedule(workspace, month_job)],
        sensors=[automation.raw_files_sensor(workspace, month_job, indexing)],
        resources={RUNNER: runner_resource(workspace)},
        # The steps form a chain and use every core themselves; a process for each would only add seconds.
        executor=dg.in_process_executor,
    )


@dg.definitions
def defs() -> dg.Definitions:
    """For the workspace that ODPIPELINE_WORKSPACE names, or else the current folder."""
    return build_definitions(Workspace.from_environment())
