"""Warnings about a month that looks unlike the ones before it."""

import statistics

from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Check

USUAL_EXCLUDED_SHARE = Check(
    "usual_excluded_share", "The excluded share of cells is within 15 points of earlier months' median.", warns=True
)
_MONTHS_COMPARED = 6


def check_excluded_share(context: StepContext) -> None:
    share, usual = context.facts["excluded_share_of_cells"], _usual(context, "excluded_share_of_cells")
    compared = "There is no earlier month." if usual is None else f"Earlier months excluded about {usual:.0%}."
    passed = usual is None or abs(share - usual) <= 0.15
    context.check(USUAL_EXCLUDED_SHARE, passed, f"{share:.0%} of cells are excluded. {compared}")


def _usual(context: StepContext, fact: str) -> float | None:
    earlier = [month for month in context.workspace.stored_months() if month < context.month][-_MONTHS_COMPARED:]
    manifests = [context.workspace.store(month).manifest(context.step.name) for month in earlier]
    values = [manifest.facts[fact] for manifest in manifests if manifest]
    return statistics.median(values) if values else None
