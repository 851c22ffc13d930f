"""Every step that the settings call for, in an order in which they can run."""

from collections.abc import Iterable, Mapping

from odpipeline.errors import PipelineError
from odpipeline.settings.model import Settings, nearest
from odpipeline.steps import (
    comparison,
    decisions,
    epochs,
    evidence,
    exports,
    handoff,
    ingest,
    mask,
    movement,
    profiles,
    report,
    studies,
)
from odpipeline.steps.step import Step


def steps_of(settings: Settings) -> dict[str, Step]:
    steps = [
        ingest.sensors_step(settings),
        ingest.detections_step(settings),
        movement.transitions_step(settings),
        movement.OD_TENSOR_STEP,
        *ingest.routes_step(settings),
        mask.mask_step(settings),
        *epochs.epoch_steps(settings),
        decisions.decisions_step(settings),
        handoff.HANDOFF_STEP,
        evidence.evidence_step(settings),
        *studies.study_steps(settings),
        profiles.profiles_step(settings),
        comparison.COMPARISON_STEP,
        exports.EXPORTS_STEP,
    ]
    steps.append(report.report_step(settings, steps))
    return {step.name: step for step in steps}


def needed_for(steps: Mapping[str, Step], targets: Iterable[str]) -> list[Step]:
    """The targets and everything upstream of them, in running order."""
    needed = set(targets)
    if unknown := needed - set(steps):
        name = min(unknown)
        raise PipelineError(
            f"There is no asset {name!r}; the nearest is {nearest(name, steps)!r}. All: {', '.join(steps)}."
        )
    for step in reversed(list(steps.values())):
        if step.name in needed:
            needed |= set(step.reads)
    return [step for step in steps.values() if step.name in needed]


def monthly(steps: Mapping[str, Step]) -> list[str]:
    return [name for name, step in steps.items() if not step.on_demand]
