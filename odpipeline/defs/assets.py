"""Makes a Dagster asset of each step, and the asset `published` that follows them."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import dagster as dg

from odpipeline.defs import checks, metadata, unfinished
from odpipeline.defs.project import PUBLISHED, RELOAD, Project, shape_of
from odpipeline.defs.runner import RUNNER, TRIAL_TAG, Runner
from odpipeline.defs.tables import TABLES
from odpipeline.engine.failures import storage_faults_explained
from odpipeline.engine.selection import needed_for
from odpipeline.engine.step import Step
from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.progress import log
from odpipeline.warehouse.validation import CheckFailedError

_SHAPE_TAG = "odpipeline/shape"


def step_asset(project: Project, step: Step, feeds: Sequence[Any]) -> dg.AssetsDefinition:
    """`feeds` are other people's assets that write the workspace's input files."""

    @dg.asset(
        **_shared_options(project, step.name, step.group),
        description=step.description,
        deps=[*map(project.key, _upstream(project, step)), *(feeds if step.reads_raw or not step.reads else [])],
        code_version=str(step.revision),
        metadata=metadata.definition_metadata(project, step),
        check_specs=checks.specs(project, step),
    )
    def asset(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult | dg.AssetCheckResult]:
        with _running(project, context) as runner:
            workspace = runner.workspace
            month = workspace.month(context.partition_key)
            log.debug("Computing %s for %s", step.name, month.key, extra={"step": step.name})
            try:
                manifest, kept = runner.run(step.name, month, context.run.run_id)
            except CheckFailedError as error:
                yield checks.failure(step, error, workspace.trial)
                raise
            log.debug("Finished %s", step.name, extra={"manifest": manifest, "kept": kept})
            if step.on_demand:
                runner.publish(month, finished=True)
        shown = metadata.MonthMetadata(project, workspace, month)
        for other in manifest.remarks:
            remark = shown.of_remark(manifest, other)
            context.log_event(dg.AssetObservation(project.key(other), partition=month.key, metadata=remark))
        yield dg.MaterializeResult(
            metadata=shown.of_step(step, kept=kept),
            check_results=checks.results(step, manifest),
            data_version=dg.DataVersion(shown.data_version(step.name)),
        )

    return asset


def published_asset(project: Project) -> dg.AssetsDefinition:
    @dg.asset(
        **_shared_options(project, PUBLISHED, project.steps[project.monthly[-1]].group),
        description="The month's tables are in the catalogue, and its report and exports are in place. "
        "Its check says which months are no longer up to date, and why.",
        deps=[project.key(name) for name in project.monthly],
        metadata=metadata.folder_links(project.workspace),
    )
    def asset(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
        with _running(project, context) as runner:
            workspace = runner.workspace
            month = workspace.month(context.partition_key)
            stored = workspace.store(month)
            coherent = stored.coherent(stored.manifests())
            if (lacking := [name for name in project.monthly if name not in coherent]) and not stored.is_purged:
                raise PipelineError(
                    f"{month.key} cannot be published: {', '.join(lacking)} must be materialised first."
                )
            runner.publish(month, finished=True)
            unfinished.marker(workspace, month).unlink(missing_ok=True)
        shown = metadata.MonthMetadata(project, workspace, month)
        return dg.MaterializeResult(
            metadata=shown.of_published(),
            data_version=dg.DataVersion(shown.data_version(PUBLISHED)),
        )

    return asset


def _shared_options(project: Project, name: str, group: str) -> dict[str, Any]:
    return {
        "key": project.key(name),
        "group_name": project.name(group),
        "partitions_def": project.months,
        "required_resource_keys": {project.name(RUNNER)},
        "dagster_type": dg.Any,
        "io_manager_key": project.name(TABLES),
        "op_tags": {_SHAPE_TAG: project.shape},
    }


def _upstream(project: Project, step: Step) -> list[str]:
    """What the step reads, in this month or in earlier ones.

    Studies are left out, since the report only shows those that happen to exist. So are a step's own earlier months,
    since an edge would let one bad month hold up a backfill of all the later ones.
    """
    after = {name for name in project.steps if step in needed_for(project.steps, [name])} if step.consults else set()
    consulted = [wanted.step for wanted in step.consults if wanted.step in project.monthly and wanted.step not in after]
    return list(dict.fromkeys([*step.reads, *consulted]))


@contextmanager
def _running(project: Project, context: dg.AssetExecutionContext) -> Iterator[Runner]:
    """Gives the run's runner, sends our log to the run's, and turns our errors into failures without a traceback."""
    runner = getattr(context.resources, project.name(RUNNER))
    try:
        with _logging_to(context.log):
            if not runner.has_started:
                _begin(project, context, runner)
            yield runner
    except PipelineError as error:
        raise dg.Failure(str(error), allow_retries=False) from None


def _begin(project: Project, context: dg.AssetExecutionContext, runner: Runner) -> None:
    """Refuses a run that was launched from definitions older than the settings, and labels a trial."""
    runner.has_started = True
    run, opened = context.run, project.workspace
    with storage_faults_explained(opened):
        unfinished.mark(opened, opened.month(context.partition_key))
    workspace = runner.workspace
    shapes = {project.shape, shape_of(opened.reloaded() if workspace.trial else workspace)}
    if run.job_code_origin and run.job_snapshot_id:
        launched = context.instance.get_job_snapshot(run.job_snapshot_id)
        shapes.add(launched.get_node_def_snap(context.op_def.name).tags.get(_SHAPE_TAG, project.shape))
    if len(shapes) > 1:
        raise PipelineError(RELOAD)
    if workspace.trial:
        context.instance.add_run_tags(run.run_id, {TRIAL_TAG: metadata.trial_words(workspace.trial)})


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
