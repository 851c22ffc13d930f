"""The chain under other orders of the candidates.

Columns are always laid out in the configured order, so a fit depends only on the set of variables, and the 120 orders
of five candidates need at most 32 fits. The first candidate to pass stage 1 is accepted whatever its NMI, so among n
candidates a share near 1/n usually means "accepted when first".
"""

import math
from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np
import polars as pl

from odpipeline.enrichment import rule
from odpipeline.enrichment.refits import Refits
from odpipeline.enrichment.studies import chains
from odpipeline.enrichment.studies.result import NO_CANDIDATES, StudyResult, listed
from odpipeline.settings.evidence import Order
from odpipeline.warehouse.tables.studies import ORDER_CONTEXTS, ORDER_DECISIONS, ORDER_SUMMARY


def orders_of(candidates: Sequence[str], options: Order) -> list[tuple[str, ...]]:
    """The configured order, then all the others or a sample of them."""
    if math.factorial(len(candidates)) <= options.max_orders:
        return list(permutations(candidates))
    rng, drawn = np.random.default_rng(options.seed), {tuple(candidates): None}
    while len(drawn) < options.max_orders:
        drawn[tuple(candidates[place] for place in rng.permutation(len(candidates)))] = None
    return list(drawn)


def study_order(refits: Refits, options: Order) -> StudyResult:
    chain = refits.chain
    if not chain.candidates:
        return StudyResult(NO_CANDIDATES, {})
    orders = orders_of(chain.candidates, options)
    followed = chains.follow(refits, [chains.Plan(chain.recipe(rule.BASELINE), order) for order in orders])
    decisions = [row for number, steps in enumerate(followed) for row in chains.rows(steps, order_id=number)]
    turns = [
        {
            "candidate": step.decision.candidate,
            "after": [name for name in step.recipe.candidates if name != step.decision.candidate],
            "orders": 1,
            "accepted": int(step.decision.is_epoch),
        }
        for steps in followed
        for step in steps[1:]
    ]
    contexts = (
        ORDER_CONTEXTS.from_rows(turns)
        .group_by("candidate", "after", maintain_order=True)
        .sum()
        .sort(pl.col("candidate").cast(pl.Enum(chain.candidates)), pl.col("after").list.len(), maintain_order=True)
    )
    summary = ORDER_SUMMARY.from_rows(
        [
            {"candidate": name, "outcome": chain.decision(name).outcome}
            | _tally(contexts.filter(candidate=name), chain.candidates)
            for name in chain.candidates
        ]
    )
    endings = [frozenset(chains.accepted(steps)) for steps in followed]
    shares = (f"{name} {share:.0%}" for name, share in summary.select("candidate", "accepted_share").iter_rows())
    words = (
        f"{endings.count(endings[0]):,} of the {len(orders):,} orders tried, out of "
        f"{math.factorial(len(chain.candidates)):,}, accept the same candidates as the configured one. "
        f"Share of orders that accept each: {listed(shares)}."
    )
    tables = {ORDER_SUMMARY: summary, ORDER_CONTEXTS: contexts, ORDER_DECISIONS: ORDER_DECISIONS.from_rows(decisions)}
    return StudyResult(words, tables)


def _tally(contexts: pl.DataFrame, candidates: Sequence[str]) -> dict[str, Any]:
    gains = {}
    for other in candidates:
        follows = contexts["after"].list.contains(other)
        if follows.any() and not follows.all():
            gains[other] = _share(contexts.filter(follows)) - _share(contexts.filter(~follows))
    return {
        "orders": contexts["orders"].sum(),
        "accepted": contexts["accepted"].sum(),
        "accepted_share": _share(contexts),
        "best_after": max((other for other in gains if gains[other] > 0), key=gains.__getitem__, default=None),
        "worst_after": min((other for other in gains if gains[other] < 0), key=gains.__getitem__, default=None),
    }


def _share(contexts: pl.DataFrame) -> float:
    return int(contexts["accepted"].sum()) / int(contexts["orders"].sum())
