"""Runs one step on one month. It either commits a whole result, or leaves the last one as it was."""

import errno
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import duckdb
import polars as pl

from odpipeline.engine.context import Result, StepContext
from odpipeline.engine.selection import needed_for
from odpipeline.engine.staleness import MADE_FROM_RAW, MonthState, has_every_table
from odpipeline.engine.step import Step
from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.errors import PipelineError
from odpipeline.spacetime.months import Month
from odpipeline.steps.graph import steps_of
from odpipeline.warehouse import durable
from odpipeline.warehouse.manifest import Inputs, Manifest, ancestry, fingerprint


class Outcome(NamedTuple):
    manifest: Manifest
    kept: bool
    """The stored result was left as it is."""


def execute(
    workspace: Workspace, month: Month, name: str, run_id: str, *, keep_fresh: bool = False, force: bool = False
) -> Outcome:
    steps = steps_of(workspace.settings)
    if name not in steps:
        raise PipelineError(f"{name} is no longer in the settings. Reload the definitions in the Dagster UI.")
    step = steps[name]
    with workspace.holding(month), storage_faults_explained(workspace):
        state = MonthState(workspace, month, force=force)
        if state.is_frozen(step):
            if name not in state.coherent:
                gone = "was purged" if state.is_purged else "has lost raw files"
                raise PipelineError(
                    f"{month.key} {gone}, so {name} cannot be computed. With the raw files in place, "
                    f"`odpipeline run --month {month.key} --force` rebuilds the month."
                )
            return Outcome(state.manifests[name], kept=True)
        _refuse_mixed_generations(state, steps, step)
        if keep_fresh and not force and not state.why_stale(step):
            return Outcome(state.manifests[name], kept=True)
        inputs = state.inputs(step)
        folder = state.store.folder / name / uuid.uuid4().hex[:12]
        folder.mkdir(parents=True)
        try:
            manifest = _taken_over(state, step, inputs, folder) or _computed(state, step, inputs, folder, run_id)
        except BaseException:
            shutil.rmtree(folder)
            raise
        state.store.commit(manifest)
        if any(table.device_level for table in step.tables):
            state.store.purge_marker.unlink(missing_ok=True)
        return Outcome(manifest, kept=False)


@contextmanager
def storage_faults_explained(workspace: Workspace) -> Iterator[None]:
    try:
        yield
    except (OSError, duckdb.Error, pl.exceptions.ComputeError) as error:
        causes = {
            errno.ENOSPC: "No space left on device",
            errno.EDQUOT: "Disk quota exceeded",
            errno.EFBIG: "File too large",
            errno.EACCES: "Permission denied",
            errno.EROFS: "Read-only file system",
        }
        # DuckDB and polars pass on the system's words, but not its error number.
        if cause := next((cause for cause in causes.values() if cause in str(error)), None):
            where = getattr(error, "filename", None) or workspace.data
            raise PipelineError(
                f"{where}: {cause}. Earlier results are as they were. Mend that, and run again."
            ) from None
        if isinstance(error, duckdb.OutOfMemoryException):
            raise PipelineError("Ingest ran out of memory. Raise ingest_memory_gb under [compute].") from None
        raise


def _refuse_mixed_generations(state: MonthState, steps: dict[str, Step], step: Step) -> None:
    for name in step.reads:
        if name in state.coherent:
            state.store.remove_damaged(state.coherent[name])
    state.coherent = state.store.coherent(state.manifests)
    upstream = needed_for(steps, step.reads)
    rerun: list[str] = []
    for earlier in upstream:
        manifest = state.coherent.get(earlier.name)
        complete = manifest and (state.is_purged or has_every_table(manifest, earlier))
        if (
            not manifest
            or not complete
            or set(manifest.inputs.upstream) != set(earlier.reads)
            or set(rerun) & set(earlier.reads)
        ):
            rerun.append(earlier.name)
    month = state.month.key
    if rerun:
        raise PipelineError(
            f"{step.name} would mix generations in {month}: these are missing, damaged or older than their own inputs: "
            f"{', '.join(rerun)}. Rerun them first, or run `odpipeline run --month {month}`."
        )
    ours = state.workspace.settings.values(step.settings)
    for name, manifest in ancestry(state.coherent, list(step.reads)).items():
        for key, value in manifest.inputs.settings.items():
            if ours.get(key, value) != value and not (name in MADE_FROM_RAW and state.is_frozen(steps[name])):
                raise PipelineError(
                    f"{step.name} would mix generations in {month}: {name} was computed with {key} = {value}, and this "
                    f"run has {ours[key]}. Rerun {name} and what follows it, or use the same setting."
                )


def _taken_over(state: MonthState, step: Step, inputs: Inputs, folder: Path) -> Manifest | None:
    if not step.same_every_month or state.force:
        return None
    for month in state.workspace.stored_months():
        store = state.workspace.store(month)
        if (manifest := store.manifest(step.name)) and manifest.inputs == inputs and store.is_whole(manifest):
            for file in manifest.files:
                with durable.replacing(folder / file.name) as unfinished:
                    shutil.copyfile(store.path(manifest, file), unfinished)
            return manifest.model_copy(update={"folder": folder.name})
    return None


def _computed(state: MonthState, step: Step, inputs: Inputs, folder: Path, run_id: str) -> Manifest:
    upstream = {name: Result(state.store, state.manifests[name]) for name in step.reads}
    with StepContext(state.workspace, state.month, step, folder, upstream, state.consulted(step)) as context:
        step.compute(context)
        files = context.stored_files()
    timings = [table.name for table in step.tables if table.measured]
    return Manifest(
        step=step.name,
        folder=folder.name,
        version=fingerprint({file.name: file.digest for file in files if file.table not in timings}),
        inputs=inputs,
        files=files,
        facts=context.facts,
        previews=context.previews,
        findings=context.findings,
        remarks=context.remarks,
        overrides=state.workspace.overridden(step.settings),
        release=version("odpipeline"),
        run_id=run_id,
        computed_at=datetime.now(UTC),
    )
