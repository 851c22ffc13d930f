"""Learns a short rule for each group of cells, and scores it on cells that it has not seen.

A group's candidate conditions are the ranges that hold most of its cells. They are added greedily while the F1 score
grows. Sets of cells are kept as bits, so that ten thousand rules take seconds.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from odpipeline.feedback.progress import Progress
from odpipeline.reporting.traits import Trait, Traits, histograms

HELD_OUT_EVERY = 5
_MOST_CONDITIONS = 4
_LEAST_GAIN = 1.02
_DISCOUNT_UNLESS_PLAIN = 0.94
# Without this floor a rule starts with one sensor, and can never win back the cells of the others.
_LEAST_KEPT = 0.5
_TAILS = (0.02, 0.08, 0.2)
_CELLS_SAMPLED = 131_072
_OWN_CELLS_SAMPLED = 2_000


class Condition(NamedTuple):
    """The trait's bin is from `low` to `high`. A range of hours that passes midnight has `low` above `high`."""

    trait: int
    low: int
    high: int


Rule = list[Condition]


def learn_rules(traits: Traits, labels: np.ndarray, groups: int, training: np.ndarray) -> list[Rule]:
    bins, labels = traits.bins.compress(training, axis=1), labels[training]
    candidates = np.concatenate(
        [_ranges(number, trait, bins[number], labels, groups) for number, trait in enumerate(traits.each)], axis=1
    )
    random = np.random.default_rng(0)
    sample = np.sort(random.choice(len(labels), min(len(labels), _CELLS_SAMPLED), replace=False))
    in_sample, sample_labels = _bit_sets(bins.take(sample, axis=1)), labels[sample].astype(np.int32)
    shuffled = random.permutation(len(labels))
    members = np.split(
        shuffled[np.argsort(labels[shuffled], kind="stable")], np.bincount(labels, None, groups).cumsum()
    )
    by_cell = np.ascontiguousarray(bins.T)
    appeal = np.array([1 if trait.is_plain else _DISCOUNT_UNLESS_PLAIN for trait in traits.each])
    is_sensor = np.array([trait.kind == "sensor" for trait in traits.each])
    progress = Progress("Learning rules", groups)
    rules: list[Rule] = []
    for group, (own, options) in enumerate(zip(members, candidates, strict=False)):
        if not len(own):
            rules.append([])
            continue
        conditions = list(dict.fromkeys(map(tuple, options.tolist())))
        trait, low, high = np.array(conditions).T
        inside = _within(by_cell[own[:_OWN_CELLS_SAMPLED]][:, trait], low, high)
        others = np.array([in_sample(*condition) for condition in conditions]) & _packed(sample_labels != group)
        chosen = _greedy(trait, appeal[trait], inside, len(own), others, len(labels) / len(sample))
        rule = [Condition(*conditions[number]) for number in chosen]
        of_one_pair = is_sensor[trait[chosen]].sum() == 2 or inside[:, is_sensor[trait]].all(axis=1).mean() >= 0.5
        # Of a known pair, "1 trip at 00-03 h" would tell of a flow that may be one person's.
        rules.append(
            [part for part in rule if not (of_one_pair and part.low and traits.each[part.trait].is_part_of_day)]
        )
        progress.reach(group + 1)
    return rules


def conditions_met(traits: Traits, labels: np.ndarray, rules: list[Rule]) -> np.ndarray:
    """For each cell, how many of the first conditions of its own group's rule it meets."""
    met, cells = np.zeros(len(labels), dtype=np.int8), np.arange(len(labels))
    for depth in range(_MOST_CONDITIONS):
        trait, low, high = np.array([rule[depth] if depth < len(rule) else (-1, 0, 0) for rule in rules]).T
        cells = cells[trait[labels[cells]] >= 0]
        own = labels[cells]
        cells = cells[_within(traits.bins[trait[own], cells], low[own], high[own])]
        met[cells] += 1
    return met


def score_rules(
    traits: Traits, labels: np.ndarray, rules: list[Rule], held_out: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Precision and recall on the held-out cells. Both are NaN for a group that has none."""
    traits, labels = traits._replace(bins=traits.bins.compress(held_out, axis=1)), labels[held_out]
    bits, everything = _bit_sets(traits.bins), _packed(np.ones(len(labels), dtype=bool))
    matched = [
        np.bitwise_count(np.bitwise_and.reduce([everything, *(bits(*part) for part in rule)])).sum() for rule in rules
    ]
    meets_all = conditions_met(traits, labels, rules) == np.array([len(rule) for rule in rules])[labels]
    found, cells = np.bincount(labels, meets_all, len(rules)), np.bincount(labels, None, len(rules))
    found = np.where(cells > 0, found, np.nan)
    return found / np.maximum(matched, 1), found / np.maximum(cells, 1)


def _greedy(
    trait: np.ndarray, appeal: np.ndarray, inside: np.ndarray, cells: int, others: np.ndarray, scale: float
) -> list[int]:
    """`inside` has the group's own cells as rows. `others` has a bit for every `scale` cells of other groups."""
    chosen: list[int] = []
    best, weight, is_free = 0.0, cells / len(inside), np.ones(len(trait), dtype=bool)
    while len(chosen) < _MOST_CONDITIONS:
        found = inside.sum(axis=0) * weight
        matched = found + np.bitwise_count(others).sum(axis=1, dtype=np.uint32) * scale
        f1 = 2 * found / (cells + matched)
        helps = is_free & (f1 * appeal > best * _LEAST_GAIN) & (found >= _LEAST_KEPT * len(inside) * weight)
        if not helps.any():
            break
        pick = int((helps * appeal * f1).argmax())
        chosen.append(pick)
        best, is_free, inside = f1[pick], is_free & (trait != trait[pick]), inside[inside[:, pick]]
        words = np.flatnonzero(others[pick])
        others = others.take(words, axis=1) & others[pick, words]
    return chosen


def _ranges(number: int, trait: Trait, bins: np.ndarray, labels: np.ndarray, groups: int) -> np.ndarray:
    """Each group's candidate conditions on one trait, as (trait, low, high)."""
    if trait.kind == "sensor":
        commonest = _commonest(bins, labels, groups)
        bounds = [(commonest, commonest)]
    else:
        counts = histograms(trait, bins, labels, groups)
        bounds = [_hours(counts, 1 - 2 * tail) if trait.kind == "hour" else _middle(counts, tail) for tail in _TAILS]
    return np.stack([np.column_stack([np.full(groups, number), low, high]) for low, high in bounds], axis=1)


def _middle(counts: np.ndarray, tail: float) -> tuple[np.ndarray, np.ndarray]:
    """The bins between the tails. A side with next to no other cells beyond it is left open, which reads better."""
    below, overall = counts.cumsum(axis=1), counts.sum(axis=0).cumsum() / max(counts.sum(), 1)
    low, high = (below > tail * below[:, -1:]).argmax(axis=1), (below >= (1 - tail) * below[:, -1:]).argmax(axis=1)
    open_below, open_above = np.r_[0, overall][low] < 0.002, overall[high] > 0.998
    return np.where(open_below, 0, low), np.where(open_above, counts.shape[1] - 1, high)


def _hours(counts: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """The shortest run of hours, round the clock, that holds that share of the cells."""
    runs = np.stack([np.roll(counts, -start, axis=1).cumsum(axis=1) for start in range(24)], axis=1)
    lengths = (runs >= share * runs[:, :, -1:]).argmax(axis=2)
    start = lengths.argmin(axis=1)
    return start, (start + lengths.min(axis=1)) % 24


def _commonest(values: np.ndarray, labels: np.ndarray, groups: int) -> np.ndarray:
    keys, counts = np.unique(labels << 16 | values, return_counts=True)
    keys = keys[np.argsort(-counts, kind="stable")]
    present, first = np.unique(keys >> 16, return_index=True)
    commonest = np.zeros(groups, dtype=np.int64)
    commonest[present] = keys[first] & 0xFFFF
    return commonest


def _within(bins: np.ndarray, low: np.ndarray | int, high: np.ndarray | int) -> np.ndarray:
    return (bins >= low) ^ (bins > high) ^ (low > high)


def _packed(mask: np.ndarray) -> np.ndarray:
    words = np.zeros(-(-len(mask) // 64), dtype=np.uint64)
    words.view(np.uint8)[: -(-len(mask) // 8)] = np.packbits(mask)
    return words


def _bit_sets(bins: np.ndarray) -> Callable[[int, int, int], np.ndarray]:
    @lru_cache(maxsize=8192)
    def cells_meeting(trait: int, low: int, high: int) -> np.ndarray:
        return _packed(_within(bins[trait], low, high))

    return cells_meeting
