"""The studies, as steps that run on demand."""

from collections.abc import Callable, Sequence
from functools import partial

from odpipeline.compute.jobs import Compute, Finished
from odpipeline.compute.resource import open_compute
from odpipeline.compute.saved import saved_fits
from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Step
from odpipeline.enrichment.population import Configuration
from odpipeline.enrichment.refits import Refits
from odpipeline.enrichment.studies.ablation import study_ablation
from odpipeline.enrichment.studies.masks import Mask
from odpipeline.enrichment.studies.order import study_order
from odpipeline.enrichment.studies.recursion import study_recursion
from odpipeline.enrichment.studies.result import StudyResult
from odpipeline.enrichment.studies.sensitivity import study_sensitivity
from odpipeline.enrichment.studies.shuffled import study_shuffled
from odpipeline.feedback.markdown import markdown_table
from odpipeline.settings.model import Settings
from odpipeline.steps.epochs import FIT_SETTINGS
from odpipeline.steps.shared.stored_chain import chain_steps, read_chain
from odpipeline.steps.shared.stored_variables import no_clusters, read_variable
from odpipeline.warehouse.manifest import fingerprint
from odpipeline.warehouse.table import Table
from odpipeline.warehouse.tables import studies as tables
from odpipeline.warehouse.tables.enrichment import HDBSCAN_MASK
from odpipeline.warehouse.tables.evidence import DISCOVERY_COMPARISON
from odpipeline.warehouse.tables.mobility import OD_TENSOR

Study = Callable[[StepContext, Compute, Finished], StudyResult]


def study_name(name: str) -> str:
    return f"study_{name}"


def study_steps(settings: Settings) -> list[Step]:
    chain = chain_steps(settings)
    return [
        _step(
            "shuffled",
            "Each candidate against shuffles of itself, and whole shuffled chains.",
            _shuffled,
            [tables.SHUFFLED_SUMMARY, tables.SHUFFLED_CONTROLS, tables.SHUFFLED_CHAINS],
            reads=chain,
            settings=[*FIT_SETTINGS, "studies.shuffled"],
        ),
        _step(
            "order",
            "The chain under other orders of the candidates.",
            _order,
            [tables.ORDER_SUMMARY, tables.ORDER_CONTEXTS, tables.ORDER_DECISIONS],
            reads=chain,
            settings=[*FIT_SETTINGS, "studies.order"],
        ),
        _step(
            "sensitivity",
            "The mask under other HDBSCAN settings, and the decisions under another BIRCH threshold and K.",
            _sensitivity,
            [tables.SENSITIVITY_SUMMARY, tables.SENSITIVITY_MASK, tables.SENSITIVITY_DECISIONS],
            reads=["od_tensor", *chain],
            settings=[*FIT_SETTINGS, "studies.sensitivity"],
        ),
        _step(
            "ablation",
            "Every representation clustered without BIRCH.",
            _ablation,
            [tables.ABLATION_SUMMARY, tables.ABLATION_COSTS],
            reads=chain,
            settings=FIT_SETTINGS,
        ),
        _step(
            "recursion",
            "Discovery again on the excluded cells.",
            _recursion,
            [tables.RECURSION_SUMMARY, tables.RECURSION_LABELS],
            reads=["od_tensor", "hdbscan_mask"],
            settings=["engine", "studies.recursion"],
        ),
    ]


def _step(
    name: str, question: str, study: Study, stored: Sequence[Table], reads: list[str], settings: list[str]
) -> Step:
    description = f"{question} {stored[0].description}"
    return Step(
        study_name(name),
        "studies",
        description,
        partial(_run, study),
        stored,
        reads,
        settings=settings,
        on_demand=True,
        revision=3,
    )


def _run(study: Study, context: StepContext) -> None:
    if reason := no_clusters(context):
        return context.note(summary=f"Skipped. {reason}")
    versions = {name: result.manifest.version for name, result in context.upstream.items()}
    generation = fingerprint([context.step.revision, versions, context.settings.values(context.step.settings)])
    folder = context.workspace.store(context.month).folder / f"_{context.step.name}_fits"
    with open_compute(context.settings.compute) as compute, saved_fits(folder, generation) as finished:
        result = study(context, compute, finished)
        for table, rows in result.tables.items():
            context.write(table, rows)
    context.note(summary=result.summary)
    if (first := context.step.tables[0]) in result.tables:
        context.previews["findings"] = markdown_table(result.tables[first].select(first.schema.names()))


def _read_mask(context: StepContext) -> Mask:
    result = context.upstream["hdbscan_mask"]
    return Mask(
        read_variable(result),
        result.read(HDBSCAN_MASK, "label")["label"].to_numpy(),
        context.upstream["od_tensor"].read(OD_TENSOR, "trips")["trips"].to_numpy(),
        Configuration(*result.read(DISCOVERY_COMPARISON).filter("selected").select(Configuration._fields).row(0)),
        context.settings.engine,
    )


def _shuffled(context: StepContext, compute: Compute, finished: Finished) -> StudyResult:
    return study_shuffled(Refits(read_chain(context), compute, finished), context.settings.studies.shuffled)


def _order(context: StepContext, compute: Compute, finished: Finished) -> StudyResult:
    return study_order(Refits(read_chain(context), compute, finished), context.settings.studies.order)


def _sensitivity(context: StepContext, compute: Compute, finished: Finished) -> StudyResult:
    refits = Refits(read_chain(context), compute, finished)
    return study_sensitivity(refits, _read_mask(context), context.settings.studies.sensitivity)


def _ablation(context: StepContext, compute: Compute, finished: Finished) -> StudyResult:
    return study_ablation(Refits(read_chain(context), compute, finished))


def _recursion(context: StepContext, compute: Compute, finished: Finished) -> StudyResult:
    return study_recursion(_read_mask(context), context.settings.studies.recursion, compute, finished)
