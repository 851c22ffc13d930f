"""Makes a Dagster asset of each step."""

import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import dagster as dg

from odpipeline.defs import metadata
from odpipeline.defs.runner import RUNNER
from odpipeline.engine.selection import needed_for
from odpipeline.engine.step import Step
from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.progress import log


def step_asset(
    workspace: Workspace, steps: Mapping[str, Step], step: Step, months: dg.PartitionsDefinition
) -> dg.AssetsDefinition:
    @dg.asset(
        name=step.name,
        group_name=step.group,
        description=step.description,
        deps=_nearest_upstream(steps, step),
        partitions_def=months,
        code_version=str(step.revision),
        metadata=metadata.definition_metadata(step),
        check_specs=_check_specs(step, months),
        required_resource_keys={RUNNER},
    )
    def asset(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
        month = context.partition_key
        steps_in_run = len(context.run.step_keys_to_execute or context.job_def.nodes)
        try:
            with _logging_to(context.log):
                log.info("Computing %s for %s", step.name, month, extra={"step": step.name})
                manifest, kept = getattr(context.resources, RUNNER).run(
                    step.name, month, context.run.run_id, steps_in_run
                )
                log.debug("Finished %s", step.name, extra={"manifest": manifest, "kept": kept})
        except PipelineError as error:
            raise dg.Failure(str(error), allow_retries=False) from None
        store = workspace.store(workspace.month(month))
        for other, remarks in manifest.remarks.items():
            context.log_event(
                dg.AssetObservation(other, partition=month, metadata=metadata.remarked(store, other, remarks))
            )
        return dg.MaterializeResult(
            metadata=metadata.result_metadata(step, store, manifest, kept=kept),
            check_results=metadata.check_results(step, manifest),
            data_version=dg.DataVersion(manifest.version),
        )

    return asset


def _nearest_upstream(steps: Mapping[str, Step], step: Step) -> list[str]:
    """Leaves out the edges that others imply, so that the graph in the UI reads as a chain."""
    implied = {earlier.name for name in step.reads for earlier in needed_for(steps, steps[name].reads)}
    return [name for name in step.reads if name not in implied]


def _check_specs(step: Step, months: dg.PartitionsDefinition) -> list[dg.AssetCheckSpec]:
    described = {
        metadata.schema_check_name(table): f"{table.name} met its Pandera schema before it was written."
        for table in step.tables
    } | {check.name: check.description for check in step.checks}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Specifying a partitions_def on an AssetCheckSpec", dg.PreviewWarning)
        return [
            dg.AssetCheckSpec(name, asset=step.name, description=description, partitions_def=months)
            for name, description in described.items()
        ]


@contextmanager
def _logging_to(run_log: logging.Logger) -> Iterator[None]:
    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            run_log.log(record.levelno, "%s", record.getMessage())

    handler, level = Forward(logging.INFO), log.level
    log.addHandler(handler)
    log.setLevel(min(level or logging.INFO, logging.INFO))
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
