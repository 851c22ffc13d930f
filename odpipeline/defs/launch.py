"""Runs assets in this process, as a Dagster run that the UI's history shows."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import dagster as dg

from odpipeline.defs import checks
from odpipeline.defs.definitions import MONTH_JOB, STUDIES_JOB, build_definitions
from odpipeline.defs.instance import close_dead_runs, not_green, open_instance, storage_failures_explained
from odpipeline.defs.project import PUBLISHED, Project
from odpipeline.defs.runner import process_tags, run_config
from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.errors import PipelineError
from odpipeline.spacetime.months import Month

_SILENT = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Launcher:
    def __init__(self, workspace: Workspace, instance: dg.DagsterInstance) -> None:
        self._project, self._instance = Project(workspace), instance

    @cached_property
    def _definitions(self) -> dg.Definitions:
        return build_definitions(self._project)

    def materialise(self, month: Month, names: Sequence[str], *, force: bool, publish: bool = False) -> None:
        """The monthly assets among `names` run first, with `published` if asked for, and then the studies."""
        project = self._project
        monthly = [name for name in names if name in project.monthly]
        with storage_failures_explained(project.workspace):
            if publish:
                fresh = [name for name in project.monthly if name not in names]
                monthly += [*not_green(self._instance, project, fresh, [month])[month], PUBLISHED]
            self._run(MONTH_JOB, month, monthly, force)
            self._run(STUDIES_JOB, month, [name for name in names if name not in project.monthly], force)

    def _run(self, job: str, month: Month, assets: list[str], force: bool) -> None:
        if not assets:
            return
        run_id = str(uuid.uuid4())
        selected = self._definitions.resolve_job_def(job).get_subset(
            asset_selection=set(map(self._project.key, assets)),
            asset_check_selection=set(checks.keys(self._project, assets)),
        )
        result = selected.execute_in_process(
            run_config=run_config(self._project, keep_fresh=True, force=force) | _SILENT,
            instance=self._instance,
            partition_key=month.key,
            raise_on_error=False,
            run_id=run_id,
            tags=process_tags(self._project.workspace, run_id),
        )
        if not result.success:
            raise _failure(result)


def _failure(result: dg.ExecuteInProcessResult) -> BaseException:
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        if failure.user_failure_data and failure.user_failure_data.description:
            return PipelineError(failure.user_failure_data.description)
        if failure.error and failure.error.cls_name in ("DagsterExecutionInterruptedError", "KeyboardInterrupt"):
            return KeyboardInterrupt()
        if failure.error:
            cause = (failure.error.cause or failure.error).message.strip()
            return PipelineError(
                f"{event.step_key} failed: {cause}\nRun {result.run_id} in `odpipeline ui` has the details."
            )
    return PipelineError(f"Run {result.run_id} did not finish. `odpipeline ui` has the details.")


@contextmanager
def launcher(workspace: Workspace) -> Iterator[Launcher]:
    with open_instance(workspace) as instance:
        with storage_failures_explained(workspace):
            close_dead_runs(instance, workspace)
        yield Launcher(workspace, instance)
