"""A workspace as Dagster knows it: its steps and months when the definitions were loaded, and their names."""

import re
from collections.abc import Sequence

import dagster as dg

from odpipeline.engine.selection import monthly
from odpipeline.engine.workspace import Workspace
from odpipeline.settings.model import Settings
from odpipeline.warehouse.manifest import fingerprint

PUBLISHED = "published"
RELOAD = (
    "The candidates, routes, months or time zone in odpipeline.toml have changed since Dagster loaded them. "
    "Please reload the definitions: in the Dagster UI, Deployment > Reload."
)


def partitions_of(settings: Settings) -> dg.MonthlyPartitionsDefinition:
    """From first_month to last_month, or else to the month that is under way."""
    end = settings.month(settings.last_month).shifted(1).key if settings.last_month else None
    return dg.MonthlyPartitionsDefinition(
        settings.first_month, end, timezone=settings.timezone, fmt="%Y-%m", end_offset=1
    )


def shape_of(workspace: Workspace) -> str:
    """Changes whenever the settings call for other assets, edges or partitions."""
    settings, edges = workspace.settings, {name: list(step.reads) for name, step in workspace.steps.items()}
    return fingerprint([edges, settings.first_month, settings.last_month, settings.timezone])


class Project:
    def __init__(self, workspace: Workspace, key_prefix: str | Sequence[str] | None = None) -> None:
        self.workspace = workspace
        self.steps = workspace.steps
        self.monthly = monthly(self.steps)
        self.months = partitions_of(workspace.settings)
        self.shape = shape_of(workspace)
        self._prefix = [key_prefix] if isinstance(key_prefix, str) else list(key_prefix or [])

    def key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([*self._prefix, asset])

    def name(self, name: str) -> str:
        """The name of a job, group, sensor or resource, which must differ from another workspace's."""
        return re.sub(r"[^A-Za-z0-9_]", "_", "_".join([*self._prefix, name]))
