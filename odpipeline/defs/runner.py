"""The resource through which every asset runs its step. In our own jobs it lives as long as the run."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import dagster as dg

from odpipeline.defs.project import Project
from odpipeline.engine.execution import Outcome, execute
from odpipeline.engine.publishing import publish
from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.errors import PipelineError
from odpipeline.spacetime.months import Month

RUNNER = "odpipeline"
WORKSPACE_TAG = "odpipeline/workspace"
PROCESS_TAG = "odpipeline/process"
TRIAL_TAG = "odpipeline/trial"

_CONFIG = {
    "settings": dg.Field(
        dg.Permissive(),
        default_value={},
        description="Makes the run a trial of these settings, stored apart. For example: {discovery: {min_samples: 8}}",
    ),
    "keep_fresh": dg.Field(bool, default_value=False, description="Leave results that are up to date as they are."),
    "force": dg.Field(bool, default_value=False, description="Recompute even if raw files have gone or were purged."),
}


def workspace_tag(workspace: Workspace) -> dict[str, str]:
    """Marks a job or a run as this workspace's own, and so as running in a single process."""
    return {WORKSPACE_TAG: str(workspace.root)}


def process_tags(workspace: Workspace, run_id: str) -> dict[str, str]:
    """Names this process as the run's. It names the run too, because a re-execution inherits its parent's tags."""
    return workspace_tag(workspace) | {PROCESS_TAG: f"{run_id} {workspace.scratch.folder().name}"}


def run_config(project: Project, **config: bool) -> dict[str, Any]:
    return {"resources": {project.name(RUNNER): {"config": config}}}


class Runner:
    """Runs steps with the run's settings, and holds their month until it is published."""

    def __init__(self, opened: Workspace, config: dict[str, Any]) -> None:
        self._opened, self._config = opened, config
        self._held = ExitStack()
        self.has_started = False
        self._unpublished: Month | None = None

    @cached_property
    def workspace(self) -> Workspace:
        """Opened at the first step, so that it sees the raw files that an upstream asset has just written."""
        if "candidates" in self._config["settings"].get("enrichment", {}):
            raise PipelineError("The candidates are assets, so a run cannot override them. Edit odpipeline.toml.")
        return self._opened.reloaded(self._config["settings"])

    def run(self, name: str, month: Month, run_id: str) -> Outcome:
        if self._unpublished is None:
            self._held.enter_context(self.workspace.holding(month))
            self._unpublished = month
        options = {key: self._config[key] for key in ("keep_fresh", "force")}
        return execute(self.workspace, month, name, run_id, **options)

    def publish(self, month: Month, *, finished: bool) -> None:
        with self._held:
            self._unpublished = None
            publish(self.workspace, month, finished=finished, force=self._config["force"])

    def close(self, *, run_is_over: bool) -> None:
        """A run that stops short of `published` never displaces a fuller generation of its month."""
        with self._held:
            if run_is_over and self._unpublished:
                self.publish(self._unpublished, finished=False)


def runner_resource(project: Project, *, owns_every_run: bool) -> dg.ResourceDefinition:
    workspace = project.workspace

    @dg.resource(config_schema=_CONFIG, description="Runs steps in the workspace, with this run's overrides.")
    def runner(context: dg.InitResourceContext) -> Iterator[Runner]:
        run, instance = context.run, context.instance
        assert run and instance
        # Other people's jobs may give each step a process of its own, whose end says nothing about the run.
        is_ours = owns_every_run or workspace_tag(workspace).items() <= run.tags.items()
        with workspace.scratch:
            if is_ours and not process_tags(workspace, run.run_id).items() <= run.tags.items():
                instance.add_run_tags(run.run_id, process_tags(workspace, run.run_id))
            running = Runner(workspace, context.resource_config)
            try:
                yield running
            finally:
                running.close(run_is_over=is_ours)

    return runner
