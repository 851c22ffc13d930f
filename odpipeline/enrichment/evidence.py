"""How far each decision can be trusted. It never changes a decision."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from odpipeline.clustering import indicators
from odpipeline.clustering.workers import Workers
from odpipeline.compute.jobs import Job, result_of
from odpipeline.enrichment import epochs, rule
from odpipeline.enrichment.association import Association, association
from odpipeline.enrichment.refits import Chain, Refits
from odpipeline.settings.evidence import Evidence


class Weighed(NamedTuple):
    verdicts: list[dict[str, Any]]
    by_seed: list[dict[str, Any]]


def weigh(refits: Refits, options: Evidence, pair_ends: np.ndarray | None = None) -> Weighed:
    chain = refits.chain
    if not chain.candidates:
        return Weighed([], [])
    seeds = [chain.options.seed + offset for offset in range(options.seeds)]
    refits.fit(chain.recipe(name).with_options(seed=seed) for name in chain.fitted for seed in seeds)
    retaken = {seed: retake_steps(chain, partial(_labels_under, refits, seed)) for seed in seeds}
    links = result_of(refits.compute, _links_job(chain, options, pair_ends))
    verdicts = []
    for position, name in enumerate(chain.candidates):
        link, accepting = links[position], sum(retaken[seed][name].is_epoch for seed in seeds)
        agreeing = accepting if chain.decision(name).is_epoch else len(seeds) - accepting
        verdict, explanation = verdict_of(link, agreeing, options)
        verdicts.append(
            {"candidate": name, "seeds": len(seeds), "seeds_accepting": accepting, "seeds_agreeing": agreeing}
            | {"level": chain.fitted[name].variable.level, "permutations": options.permutations, **link._asdict()}
            | {"verdict": verdict, "explanation": explanation}
        )
    return Weighed(
        verdicts, [vars(retaken[seed][name]) | {"seed": seed} for name in chain.candidates for seed in seeds]
    )


def _labels_under(refits: Refits, seed: int, name: str) -> np.ndarray:
    return refits.labels(refits.chain.recipe(name).with_options(seed=seed))


def _links_job(chain: Chain, options: Evidence, pair_ends: np.ndarray | None) -> Job:
    work = partial(association, permutations=options.permutations, seed=chain.options.seed, pair_ends=pair_ends)
    variables = [chain.fitted[name].variable for name in chain.candidates]
    references = [chain.reference(name).epoch.labels for name in chain.candidates]
    return Job(partial(_side_by_side, work), [*variables, *references])


def _side_by_side(work: Callable[..., Association], *inputs: Any) -> list[Association]:
    """The inputs are the variables, then as many partitions. One test keeps only one core busy."""
    count = len(inputs) // 2
    with Workers() as workers:
        return workers.map(lambda at: work(inputs[at], inputs[count + at]), range(count))


def retake_steps(chain: Chain, labels_of: Callable[[str], np.ndarray]) -> Mapping[str, rule.Decision]:
    """Each recorded step on other partitions of the same columns. The references, and so the columns, stay the same."""
    reference = epochs.step(None, rule.BASELINE, labels_of(rule.BASELINE), chain.k)
    decisions = {rule.BASELINE: reference.decision}
    for name in chain.candidates:
        decision, labels = epochs.step(reference, name, labels_of(name), chain.k)
        decisions[name] = decision
        if (recorded := chain.decision(name)).is_epoch:
            # The next bar comes from these partitions too, even where they would not have been accepted.
            bar = indicators.nmi(reference.labels, labels) if decision.nmi is None else decision.nmi
            reference = epochs.Epoch(replace(decision, epoch=recorded.epoch, nmi=bar), labels)
    return decisions


def verdict_of(link: Association, agreeing: int, options: Evidence) -> tuple[str, str]:
    explains = (
        f"The reference partition explains {link.explained_variance:.1%} of its variance, "
        f"against {link.explained_by_chance:.1%} when it is permuted (p = {link.p_value:.3g})"
    )
    agree = f"{agreeing} of {options.seeds} seeds agree with the decision."
    if link.p_value > options.significance:
        return "chance", f"{explains}, which could be luck. {agree}"
    if agreeing / options.seeds >= options.stable_share:
        return "stable", f"{explains}, and {agree}"
    return "fragile", f"{explains}, but only {agree}"
