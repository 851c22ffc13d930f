"""Compares what a step was made from with what it would be made from now."""

from collections.abc import Iterable
from functools import cached_property

from odpipeline.engine import raw_rows
from odpipeline.engine.context import Result
from odpipeline.engine.step import Consulted, Step
from odpipeline.engine.workspace import Workspace
from odpipeline.spacetime.months import Month
from odpipeline.warehouse.manifest import Inputs, Manifest, differences

MADE_FROM_RAW = ("sensors", "detections")


def has_every_table(manifest: Manifest, step: Step) -> bool:
    """False of what a purge has left."""
    return {table.name for table in step.tables} <= {file.table for file in manifest.files}


class MonthState:
    """A month's stored results at one moment. With `force`, results are not protected from missing raw data."""

    def __init__(self, workspace: Workspace, month: Month, *, force: bool = False) -> None:
        self.workspace, self.month, self.force = workspace, month, force
        self.store = workspace.store(month)
        self.manifests = self.store.manifests()
        self.is_purged = self.store.purge_marker.exists() and not force

    @cached_property
    def coherent(self) -> dict[str, Manifest]:
        return self.store.coherent(self.manifests)

    def consulted(self, step: Step) -> dict[Consulted, Result]:
        results = {}
        for wanted in step.consults:
            store = self.workspace.store(self.month.shifted(-wanted.months_back))
            manifest = (store.published() if wanted.months_back else self.coherent).get(wanted.step)
            if manifest and store.is_whole(manifest):
                results[wanted] = Result(store, manifest)
        return results

    def inputs(self, step: Step) -> Inputs:
        files = {name: digest for pattern in step.paths for name, digest in self.workspace.digests(pattern).items()}
        if step.reads_raw:
            files |= {file.name: file.digest for file in raw_rows.raw_files(self.workspace, self.month)}
        consulted = self.consulted(step).values()
        return Inputs(
            code=str(step.revision),
            settings=self.workspace.settings.values(step.settings),
            files=files,
            upstream={name: self.manifests[name].version for name in step.reads if name in self.manifests},
            consulted={f"{result.store.month}/{result.manifest.step}": result.manifest.version for result in consulted},
        )

    @cached_property
    def gone_files(self) -> list[str]:
        """The raw files behind the stored results that are no longer there, under any name."""
        if self.force or "detections" not in self.manifests:
            return []
        index = self.workspace.raw_index
        digests = {file.digest for file in index.files()}
        recorded = self.manifests["detections"].inputs.files
        return [name for name, digest in recorded.items() if name not in index.paths and digest not in digests]

    @cached_property
    def raw_rows_are_gone(self) -> bool:
        """Files have gone and the month has fewer rows for it, so a rerun would replace results with poorer ones."""
        if not self.gone_files:
            return False
        return (
            raw_rows.rows_in(self.workspace.raw_index.files(), self.month)
            < self.manifests["detections"].facts["raw_rows"]
        )

    def is_frozen(self, step: Step) -> bool:
        if self.is_purged:
            return not step.on_demand
        return step.name in MADE_FROM_RAW and self.raw_rows_are_gone

    def why_stale(self, step: Step) -> list[str]:
        """Empty if the stored result is what the step would give now, from its stored upstream."""
        if self.is_frozen(step):
            return []
        manifest = self.manifests.get(step.name)
        if manifest is None:
            return ["it has not been computed"]
        if not (self.store.is_whole(manifest) and has_every_table(manifest, step)):
            return ["a stored file is missing or damaged"]
        recorded = manifest.inputs.flat()
        if step.reads_raw:
            # A neighbouring month's file may go: the few rows that it lent are already stored.
            recorded = {
                key: value for key, value in recorded.items() if key.removeprefix("file ") not in self.gone_files
            }
        return differences(recorded, self.inputs(step).flat())

    def plan(self, steps: Iterable[Step]) -> dict[str, list[str]]:
        """The steps to run, each with its reasons. `steps` is in running order."""
        stale: dict[str, list[str]] = {}
        for step in steps:
            same_month = [
                wanted.step for wanted in step.consults if not wanted.months_back and wanted.step in self.coherent
            ]
            after = [f"it follows {name}" for name in [*step.reads, *same_month] if name in stale]
            forced = ["it was forced"] if self.force else []
            if not self.is_frozen(step) and (reasons := forced or after[-1:] or self.why_stale(step)):
                stale[step.name] = reasons
        return stale
