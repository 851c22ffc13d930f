"""Runs one step on one month. It either commits a whole result, or leaves the last one as it was."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import polars as pl

from odpipeline.engine import kept_days
from odpipeline.engine.context import StepContext
from odpipeline.engine.failures import failure_remembered, storage_faults_explained
from odpipeline.engine.kept_days import KeptDays
from odpipeline.engine.result import Result
from odpipeline.engine.selection import needed_for
from odpipeline.engine.staleness import KEPT_DAYS, MonthState, has_every_table
from odpipeline.engine.step import Step
from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.machine import release_free_memory
from odpipeline.feedback.progress import log
from odpipeline.spacetime.months import Month
from odpipeline.warehouse.manifest import Manifest, ancestry
from odpipeline.warehouse.parquet import scan_parquet


class Outcome(NamedTuple):
    manifest: Manifest
    kept: bool
    """The stored result was left as it is."""


class _DaysLostError(Exception):
    def __init__(self, kept: KeptDays) -> None:
        self.kept = kept


def execute(
    workspace: Workspace, month: Month, name: str, run_id: str, *, keep_fresh: bool = False, force: bool = False
) -> Outcome:
    if name not in workspace.steps:
        raise PipelineError(f"{name} is no longer in the settings. Reload the definitions in the Dagster UI.")
    step = workspace.steps[name]
    with workspace.holding(month), storage_faults_explained(workspace):
        state = MonthState(workspace, month, force=force)
        if state.is_frozen(step):
            if name not in state.coherent:
                raise PipelineError(
                    f"{month.key} was purged, so {name} cannot be computed. With the raw files in place, "
                    f"`odpipeline run --month {month.key} --force` rebuilds the month."
                )
            return Outcome(state.manifests[name], kept=True)
        _refuse_mixed_generations(state, step)
        with failure_remembered(state, step):
            try:
                return _bring_up_to_date(state, step, run_id, keep_fresh=keep_fresh)
            except _DaysLostError as lost:
                return _fall_back_on_stored_rows(state, step, run_id, lost.kept)


def _bring_up_to_date(state: MonthState, step: Step, run_id: str, *, keep_fresh: bool) -> Outcome:
    is_carried_over = state.is_carried_over(step)
    if (keep_fresh or is_carried_over) and not state.force and not state.why_stale(step):
        outcome = Outcome(state.manifests[step.name], kept=True)
    elif is_carried_over:
        outcome = Outcome(_carried_over(state, step, run_id), kept=False)
    else:
        outcome = Outcome(_taken_over(state, step) or _computed(state, step, run_id), kept=False)
    if outcome.manifest != state.store.manifest(step.name):
        state.store.commit(outcome.manifest)
    if step is state.workspace.source_step and not is_carried_over:
        state.store.remove_record(KEPT_DAYS)
    return outcome


def _fall_back_on_stored_rows(state: MonthState, step: Step, run_id: str, kept: KeptDays) -> Outcome:
    """Turns the raw files down, and makes this step and those before it again from the rows that were stored."""
    workspace, store = state.workspace, state.store
    if step is not workspace.source_step:
        for name, manifest in store.published().items():
            if name in workspace.steps and workspace.steps[name].reads_raw:
                store.commit(manifest)
    store.write_record(KEPT_DAYS, kept)
    log.warning("%s: %s", state.month.key, MonthState(workspace, state.month).kept_explained())
    for earlier in needed_for(workspace.steps, [step.name]):
        outcome = _bring_up_to_date(MonthState(workspace, state.month), earlier, run_id, keep_fresh=True)
    return outcome


def _refuse_mixed_generations(state: MonthState, step: Step) -> None:
    steps, month = state.workspace.steps, state.month.key
    if not step.reads:
        return
    if any([state.store.set_aside_damaged(state.coherent[name]) for name in step.reads if name in state.coherent]):  # noqa: C419
        state.coherent = state.store.coherent(state.manifests)
    rerun: list[str] = []
    for earlier in [steps[name] for name in step.reads] if state.is_purged else needed_for(steps, step.reads):
        manifest = state.coherent.get(earlier.name)
        is_usable = manifest and (
            state.is_purged
            or (has_every_table(manifest, earlier) and set(manifest.inputs.upstream) == set(earlier.reads))
        )
        if not is_usable or set(rerun) & set(earlier.reads):
            rerun.append(earlier.name)
    if rerun:
        raise PipelineError(
            f"{step.name} would mix generations in {month}: these are missing, damaged or older than their own inputs: "
            f"{', '.join(rerun)}. Rerun them first, or run `odpipeline run --month {month}`."
        )
    ours = state.workspace.settings.values(step.settings)
    for name, manifest in ancestry(state.coherent, list(step.reads)).items():
        for key, value in manifest.inputs.settings.items():
            if ours.get(key, value) != value and not (name in steps and state.is_carried_over(steps[name])):
                raise PipelineError(
                    f"{step.name} would mix generations in {month}: {name} was computed with {key} = {value}, and this "
                    f"run has {ours[key]}. Rerun {name} and what follows it, or use the same setting."
                )


def _context(state: MonthState, step: Step) -> StepContext:
    upstream = {name: Result(state.store, state.manifests[name]) for name in step.reads}
    own = state.manifests.get(step.name)
    kept = Result(state.store, own) if state.kept and own and state.store.is_whole(own) else None
    return StepContext(state.workspace, state.month, step, upstream, state.consulted(step), state.earlier(step), kept)


def _computed(state: MonthState, step: Step, run_id: str) -> Manifest:
    inputs = state.inputs(step)
    release_free_memory()
    with _context(state, step) as context:
        try:
            step.compute(context)
        except PipelineError:
            if step.reads_raw and not state.force and state.raw_rows_changed and not state.has_new_rows:
                # What a deletion has left is too little to compute anything from.
                raise _DaysLostError(KeptDays(offer=state.offer, lost=[])) from None
            raise
        manifest = context.finish(inputs, run_id)
        if step.days:
            days = step.days(Result(state.store, manifest))
            manifest.days = kept_days.most_of(days, {} if state.force else _days_to_keep(state, step, manifest, days))
        return manifest


def _days_to_keep(state: MonthState, step: Step, new: Manifest, days: Mapping[str, float]) -> Mapping[str, float]:
    """What the step has stored by day from raw rows that are no longer there. Stops a result that falls short of it."""
    source, store = state.workspace.source_step, state.store
    if step is source and not state.stored_rows:
        return _days_without_a_record(state, step, new, days)
    if step is source:
        stored, is_at_risk = state.stored_rows, state.raw_rows_changed
    else:
        published = store.published()
        stored, rows = published.get(step.name), published.get(source.name)
        now = set(state.manifests[source.name].inputs.files.values())
        is_at_risk = bool(rows and not state.kept and set(rows.inputs.files.values()) - now)
    if not stored or not is_at_risk:
        return {}
    held = stored.days or _days_in(step, Result(store, stored))
    share = kept_days.AFTER_A_CORRECTION
    if step is source and state.files_have_gone and sum(days.values()) < sum(held.values()):
        share = kept_days.AFTER_A_REPLACEMENT if state.has_new_rows else kept_days.AFTER_A_DELETION
    if lost := kept_days.days_short(held, days, share):
        unused = kept_days.days_short(days, held, kept_days.AFTER_A_CORRECTION)
        raise _DaysLostError(KeptDays(offer=state.offer, lost=lost, unused=unused))
    return held


def _days_without_a_record(
    state: MonthState, step: Step, new: Manifest, days: Mapping[str, float]
) -> Mapping[str, float]:
    """Files whose manifest is damaged or deleted cannot be used, but they still show which days were stored."""
    for orphan in state.store.orphans(new):
        if lost := kept_days.days_short(
            _days_in(step, Result(state.store, orphan)), days, kept_days.AFTER_A_CORRECTION
        ):
            raise PipelineError(
                f"The record of {step.name} in {state.store.folder} is damaged, and the raw files lack stored days: "
                f"{kept_days.day_ranges(lost)}. Nothing was deleted. Restore that folder from a backup, put the raw "
                f"rows back, or use `odpipeline run --month {state.month.key} --force`."
            )
    return {}


def _days_in(step: Step, result: Result) -> Mapping[str, float]:
    with suppress(OSError, pl.exceptions.PolarsError):
        return step.days(result) if step.days else {}
    return {}


def _carried_over(state: MonthState, step: Step, run_id: str) -> Manifest:
    """The stored result in today's tables, on today's upstream. This is how rows outlive a change of format."""
    stored = Result(state.store, state.manifests[step.name])
    lacks_rows = {table.name for table in step.tables if table.device_level} - stored.manifest.tables
    if lacks_rows or not state.store.is_whole(stored.manifest) or state.store.set_aside_damaged(stored.manifest):
        raise PipelineError(
            f"A stored file of {step.name} is missing or damaged, and the raw files can no longer replace it. Restore "
            f"{state.store.folder} from a backup, put the raw rows back, or use `odpipeline run --month "
            f"{state.month.key} --force`."
        )
    with _context(state, step) as context:
        context.note(**stored.facts)
        context.findings, context.previews = dict(stored.manifest.findings), dict(stored.manifest.previews)
        tables = {table.name: table for table in step.tables}
        for file in stored.manifest.files:
            rows, table = scan_parquet(state.store.path(stored.manifest, file)), tables.get(file.table or "")
            if table and rows.collect_schema() != table.schema:
                context.write(table, table.with_every_column(rows).collect())
            else:
                context.copy(stored, file)
        return context.finish(state.inputs(step), run_id).model_copy(update={"days": stored.manifest.days})


def _taken_over(state: MonthState, step: Step) -> Manifest | None:
    """A copy of another month's result, if that was made from the same inputs."""
    if not step.same_every_month or state.force:
        return None
    inputs = state.inputs(step)
    for store in map(state.workspace.store, state.workspace.stored_months()):
        if (manifest := store.manifest(step.name)) and manifest.inputs == inputs and store.is_whole(manifest):
            with _context(state, step) as context:
                for file in manifest.files:
                    context.copy(Result(store, manifest), file)
                return manifest.model_copy(update={"folder": context.finish(inputs, manifest.run_id).folder})
    return None
