"""The resource through which every asset runs its step. It lives as long as the run."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import dagster as dg

from odpipeline.engine.execution import Outcome, execute
from odpipeline.engine.publishing import publish
from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.errors import PipelineError
from odpipeline.spacetime.months import Month
from odpipeline.steps.decision_record import DECISIONS

RUNNER = "odpipeline"
PROCESS_TAG = "odpipeline/process"

_CONFIG = {
    "settings": dg.Field(
        dg.Permissive(),
        default_value={},
        description="Laid over odpipeline.toml for this run, and recorded. For example: {discovery: {min_samples: 8}}",
    ),
    "keep_fresh": dg.Field(bool, default_value=False, description="Leave results that are up to date as they are."),
    "force": dg.Field(bool, default_value=False, description="Recompute even if raw files have gone or were purged."),
}


def process_tag(workspace: Workspace, run_id: str) -> dict[str, str]:
    """Names this process as the run's. It names the run too, because a re-execution inherits its parent's tags."""
    return {PROCESS_TAG: f"{run_id} {workspace.scratch.folder().name}"}


def run_config(**config: bool) -> dict[str, Any]:
    return {"resources": {RUNNER: {"config": config}}}


class Runner:
    """Holds the run's month from its first step to its last, and publishes it."""

    def __init__(self, opened: Workspace, config: dict[str, Any], held: ExitStack) -> None:
        self._opened, self._config, self._held = opened, config, held
        self._workspace: Workspace | None = None
        self._month: Month | None = None
        self._steps_done = 0
        self._finished = False

    def run(self, name: str, month_key: str, run_id: str, steps_in_run: int) -> Outcome:
        if self._workspace is None or self._month is None:
            if "candidates" in self._config["settings"].get("enrichment", {}):
                raise PipelineError("The candidates are assets, so a run cannot override them. Edit odpipeline.toml.")
            self._workspace = self._opened.reloaded(self._config["settings"])
            self._month = self._workspace.month(month_key)
            self._held.enter_context(self._workspace.holding(self._month))
        options = {key: self._config[key] for key in ("keep_fresh", "force")}
        outcome = execute(self._workspace, self._month, name, run_id, **options)
        self._steps_done += 1
        finished = self._steps_done == steps_in_run
        if finished or name == DECISIONS:
            publish(self._workspace, self._month, finished=finished)
        self._finished = finished
        return outcome

    def close(self) -> None:
        if not self._finished and self._workspace and self._month:
            publish(self._workspace, self._month, finished=False)


def runner_resource(workspace: Workspace) -> dg.ResourceDefinition:
    @dg.resource(config_schema=_CONFIG, description="Runs steps in the workspace, with this run's overrides.")
    def runner(context: dg.InitResourceContext) -> Iterator[Runner]:
        with workspace.scratch, ExitStack() as held:
            if context.instance and context.run:
                context.instance.add_run_tags(context.run.run_id, process_tag(workspace, context.run.run_id))
            running = Runner(workspace, context.resource_config, held)
            try:
                yield running
            finally:
                running.close()

    return runner
