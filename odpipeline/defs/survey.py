"""What the sensors see in one tick: the raw files, the runs under way, and as many months as there is time for."""

import time
from collections.abc import Iterable, Iterator

import dagster as dg

from odpipeline.defs.instance import is_anothers
from odpipeline.engine.workspace import Workspace
from odpipeline.spacetime.months import Month

MONTH_TAG = "dagster/partition"
# Dagster ends a tick after 60 seconds.
_SECONDS_PER_TICK = 25
_UNFINISHED = [status for status in dg.DagsterRunStatus if status.name not in ("SUCCESS", "FAILURE", "CANCELED")]


class Survey:
    def __init__(self, instance: dg.DagsterInstance, workspace: Workspace) -> None:
        self._deadline = time.monotonic() + _SECONDS_PER_TICK
        self.index = workspace.raw_index = workspace.raw_index_as_saved()
        self.unread = self.index.unread()
        runs = instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED))
        self.unfinished = [run for run in runs if not is_anothers(run, workspace)]
        self.running = {run.tags.get(MONTH_TAG) for run in self.unfinished}
        self.resume_at = ""

    def in_turn(self, months: Iterable[Month], start_at: str) -> Iterator[Month]:
        """At least one month, from `start_at` round. If time runs out, `resume_at` is where the next tick starts."""
        for position, month in enumerate(sorted(months, key=lambda month: (month.key < start_at, month.key))):
            if position and time.monotonic() > self._deadline:
                self.resume_at = month.key
                return
            yield month
