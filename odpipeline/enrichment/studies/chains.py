"""Takes many chains of epochs side by side, so that each round's fits can run together and shared steps run once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from odpipeline.enrichment import epochs, rule
from odpipeline.enrichment.refits import Recipe, Refits
from odpipeline.enrichment.shuffling import Shuffle
from odpipeline.feedback.progress import Progress


class Plan(NamedTuple):
    baseline: Recipe
    order: Sequence[str]
    shuffle: Shuffle | None = None


class Taken(NamedTuple):
    """A step of a chain."""

    decision: rule.Decision
    recipe: Recipe
    k_occupied: int

    def row(self, position: int) -> dict[str, Any]:
        return vars(self.decision) | {"position": position, "k_occupied": self.k_occupied}


class Turn(NamedTuple):
    """A step yet to be taken."""

    reference: Taken | None
    candidate: str
    recipe: Recipe


def take(refits: Refits, turns: Sequence[Turn]) -> list[Taken]:
    refits.fit(turn.recipe for turn in turns)
    distinct = list(dict.fromkeys(turns))
    taken, progress = {}, Progress("Steps judged", len(distinct))
    for turn in distinct:
        reference = turn.reference and epochs.Epoch(turn.reference.decision, refits.labels(turn.reference.recipe))
        decision, labels = epochs.step(reference, turn.candidate, refits.labels(turn.recipe), turn.recipe.k)
        taken[turn] = Taken(decision, turn.recipe, epochs.occupied(labels))
        progress.reach(len(taken))
    return [taken[turn] for turn in turns]


def follow(refits: Refits, plans: Sequence[Plan]) -> list[list[Taken]]:
    """Each plan's steps, from its baseline on. Every plan has as many candidates as the month's chain."""
    chains = [[baseline] for baseline in take(refits, [Turn(None, rule.BASELINE, plan.baseline) for plan in plans])]
    for position in range(len(refits.chain.candidates)):
        turns = []
        for plan, steps in zip(plans, chains, strict=True):
            reference, candidate = [step for step in steps if step.decision.is_epoch][-1], plan.order[position]
            turns.append(Turn(reference, candidate, refits.chain.extended(reference.recipe, candidate, plan.shuffle)))
        for steps, step in zip(chains, take(refits, turns), strict=True):
            steps.append(step)
    return chains


def accepted(steps: Sequence[Taken]) -> list[str]:
    return [step.decision.candidate for step in steps if step.decision.outcome == "accepted"]


def rows(steps: Sequence[Taken], **shared: Any) -> list[dict[str, Any]]:
    return [step.row(position) | shared for position, step in enumerate(steps)]
