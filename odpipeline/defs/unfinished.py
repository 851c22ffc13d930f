"""Marks the months whose last Dagster run stopped short of `published`, so that the UI may show them as failed.

`odpipeline run` launches a run for such a month even if nothing is stale. It can ask this without importing Dagster.
"""

from pathlib import Path

from odpipeline.engine.workspace import Workspace
from odpipeline.spacetime.months import Month


def marker(workspace: Workspace, month: Month) -> Path:
    return workspace.data / ".unfinished" / month.key


def mark(workspace: Workspace, month: Month) -> None:
    marker(workspace, month).parent.mkdir(parents=True, exist_ok=True)
    marker(workspace, month).touch()
