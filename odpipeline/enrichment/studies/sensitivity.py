"""One setting at a time: what HDBSCAN's do to the mask, and what the BIRCH threshold and K do to the decisions."""

from typing import Any

from odpipeline.clustering import indicators
from odpipeline.enrichment import rule
from odpipeline.enrichment.population import mask_figures
from odpipeline.enrichment.refits import Refits
from odpipeline.enrichment.studies import chains
from odpipeline.enrichment.studies.masks import Mask, rediscover
from odpipeline.enrichment.studies.result import StudyResult, listed
from odpipeline.settings.evidence import Sensitivity
from odpipeline.warehouse.tables.studies import SENSITIVITY_DECISIONS, SENSITIVITY_MASK, SENSITIVITY_SUMMARY

_LOWEST = {"min_cluster_size": 2, "min_samples": 1, "k": 2}


def study_sensitivity(refits: Refits, mask: Mask, options: Sensitivity) -> StudyResult:
    masks = _other_masks(refits, mask, options)
    chain, baseline = refits.chain, refits.chain.recipe(rule.BASELINE)
    changes = _changes({"threshold": chain.options.threshold, "k": chain.k}, options)
    starts = [
        baseline._replace(k=value) if setting == "k" else baseline.with_options(threshold=value)
        for setting, value in changes
    ]
    followed = chains.follow(refits, [chains.Plan(start, chain.candidates) for start in starts])
    recorded = {name for name in chain.candidates if chain.decision(name).is_epoch}
    excluded = float((mask.labels < 0).mean())
    outcomes: list[dict[str, Any]] = []
    decisions, moved = [], set()
    for (setting, value), steps in zip(changes, followed, strict=True):
        accepted = chains.accepted(steps)
        moved |= recorded ^ set(accepted)
        decisions += chains.rows(steps, setting=setting, value=value)
        outcomes.append(
            {"setting": setting, "value": value, "k": steps[0].recipe.k, "excluded_share_of_cells": excluded}
            | {"decisions_changed": len(recorded ^ set(accepted)), "accepted": listed(accepted)}
        )

    words = []
    if masks:
        ks, most = [row["k"] for row in masks], max(row["cells_changed"] for row in masks)
        words.append(
            f"Under other HDBSCAN settings K runs from {min(ks):,} to {max(ks):,}, against {chain.k:,}, "
            f"and up to {most:.0%} of cells change between retained and excluded."
        )
    if outcomes:
        words.append(
            f"{sum(row['decisions_changed'] > 0 for row in outcomes)} of {len(outcomes)} other values of the BIRCH "
            "threshold and K change a decision. Decisions that hold under all of them: "
            f"{listed(name for name in chain.candidates if name not in moved)}."
        )
    tables = {
        SENSITIVITY_SUMMARY: SENSITIVITY_SUMMARY.from_rows([*masks, *outcomes]),
        SENSITIVITY_MASK: SENSITIVITY_MASK.from_rows(masks),
        SENSITIVITY_DECISIONS: SENSITIVITY_DECISIONS.from_rows(decisions),
    }
    return StudyResult(" ".join(words) or "No other values were listed, so there is nothing to compare.", tables)


def _changes(own: dict[str, Any], options: Sensitivity) -> list[tuple[str, Any]]:
    changes = []
    for setting, value in own.items():
        half = max(value // 2, _LOWEST[setting]) if setting in _LOWEST else value / 2
        given = getattr(options, setting)
        changes += [(setting, other) for other in sorted(set([half, 2 * value] if given is None else given) - {value})]
    return changes


def _other_masks(refits: Refits, mask: Mask, options: Sensitivity) -> list[dict[str, Any]]:
    changes = _changes(mask.configuration._asdict(), options)
    configurations = [mask.configuration._replace(**{setting: value}) for setting, value in changes]
    found = rediscover(mask.structure, "every cell", configurations, mask.engine, refits.compute, refits.finished)
    ours, rows = mask.labels >= 0, []
    for (setting, value), configuration, of_unit in zip(changes, configurations, found, strict=True):
        labels = of_unit[mask.structure.units[:, 0]]
        both, either = ours & (labels >= 0), ours | (labels >= 0)
        rows.append(
            {"setting": setting, "value": value, **configuration._asdict()}
            | mask_figures(mask.structure, of_unit, mask.trips)
            | {"cells_changed": (either & ~both).mean(), "jaccard": both.sum() / either.sum()}
            | {"ari": indicators.ari(mask.labels[both], labels[both]) if both.any() else None}
        )
    return rows
