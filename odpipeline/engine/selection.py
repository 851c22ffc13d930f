"""Which steps a request needs."""

from collections.abc import Iterable, Mapping

from odpipeline.engine.step import Step
from odpipeline.feedback.errors import PipelineError
from odpipeline.settings.model import nearest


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
