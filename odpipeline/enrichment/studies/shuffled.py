"""Shuffled controls (the paper's Table 5): does the rule accept a variable whose link to the cells is broken?"""

import polars as pl

from odpipeline.enrichment import rule
from odpipeline.enrichment.refits import Refits
from odpipeline.enrichment.shuffling import Shuffle
from odpipeline.enrichment.studies import chains
from odpipeline.enrichment.studies.result import NO_CANDIDATES, StudyResult, listed
from odpipeline.settings.evidence import Shuffled
from odpipeline.warehouse.tables.studies import SHUFFLED_CHAINS, SHUFFLED_CONTROLS, SHUFFLED_SUMMARY


def study_shuffled(refits: Refits, options: Shuffled) -> StudyResult:
    chain = refits.chain
    if not chain.candidates:
        return StudyResult(NO_CANDIDATES, {})
    shuffles = [Shuffle(seed, options.across == "cells") for seed in options.seeds]
    plans = [chains.Plan(chain.recipe(rule.BASELINE), chain.candidates, shuffle) for shuffle in [None, *shuffles]]
    real, *wholly_shuffled = chains.follow(refits, plans)

    by_name = {step.decision.candidate: step for step in real}
    turns, places = [], []
    for position, name in enumerate(chain.candidates, start=1):
        reference = by_name[chain.reference(name).epoch.decision.candidate]
        for shuffle in [None, *shuffles]:
            turns.append(chains.Turn(reference, name, chain.extended(reference.recipe, name, shuffle)))
            places.append((position, shuffle and shuffle.seed))
    matched = zip(chains.take(refits, turns), places, strict=True)
    controls = SHUFFLED_CONTROLS.from_rows([step.row(position) | {"seed": seed} for step, (position, seed) in matched])
    whole = zip(options.seeds, wholly_shuffled, strict=True)
    steps = SHUFFLED_CHAINS.from_rows([row for seed, steps in whole for row in chains.rows(steps, seed=seed)])

    summary = _summary(controls)
    lengths = [len(chains.accepted(steps)) for steps in wholly_shuffled]
    beaten = summary.filter(pl.col("entropy") > pl.col("entropy_high"), pl.col("diversity") > pl.col("diversity_high"))
    words = (
        f"The rule accepted {summary['shuffles_accepted'].sum()} of {summary['shuffles'].sum()} shuffled candidates, "
        f"and {len(chains.accepted(real))} of {summary.height} real ones. "
        f"Candidates whose real values beat every shuffle on both indicators: {listed(beaten['candidate'])}. "
        f"Chains with every candidate shuffled accepted {sum(lengths) / len(lengths):.1f} on average."
    )
    return StudyResult(words, {SHUFFLED_SUMMARY: summary, SHUFFLED_CONTROLS: controls, SHUFFLED_CHAINS: steps})


def _summary(controls: pl.DataFrame) -> pl.DataFrame:
    is_real, both = pl.col("seed").is_null(), pl.col("entropy", "diversity")
    return controls.group_by("candidate", maintain_order=True).agg(
        pl.col("outcome", "entropy", "diversity").filter(is_real).first(),
        both.filter(~is_real).min().name.suffix("_low"),
        both.filter(~is_real).max().name.suffix("_high"),
        shuffles=(~is_real).sum(),
        shuffles_accepted=(~is_real & (pl.col("outcome") == "accepted")).sum(),
    )
