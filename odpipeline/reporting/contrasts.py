"""What sets a group apart from the other retained cells."""

import numpy as np

from odpipeline.reporting.traits import Trait, Traits, histograms

_NOTABLE_RANK = 0.2
_MOST_CONTRASTS = 3
_WORDS = {
    "duration_s": ("quicker", "longer-lasting"),
    "distance_m": ("shorter in distance", "longer in distance"),
    "trips_00_24": ("on quieter pairs", "on busier pairs"),
    "origin_north_km": ("starting further south", "starting further north"),
    "origin_east_km": ("starting further west", "starting further east"),
    "destination_north_km": ("ending further south", "ending further north"),
    "destination_east_km": ("ending further west", "ending further east"),
    "origin_out_km": ("starting more centrally", "starting further out"),
    "destination_out_km": ("ending more centrally", "ending further out"),
    "hour": ("earlier in the day", "later in the day"),
}


def contrasts(traits: Traits, labels: np.ndarray, groups: int) -> list[str]:
    """For each group, the traits on which its cells rank furthest from the middle of all retained cells."""
    compared = [(trait, bins) for trait, bins in zip(*traits, strict=True) if _words(trait)]
    ranks = np.column_stack([_mean_rank(histograms(trait, bins, labels, groups)) for trait, bins in compared])
    words = [_words(trait) for trait, _ in compared]
    sentences = []
    for rank, order in zip(ranks.tolist(), np.argsort(-np.abs(ranks - 0.5), kind="stable").tolist(), strict=True):
        parts = [
            f"{words[number][rank[number] > 0.5]} than {min(max(rank[number], 1 - rank[number]), 0.99):.0%}"
            for number in order[:_MOST_CONTRASTS]
            if abs(rank[number] - 0.5) >= _NOTABLE_RANK
        ]
        sentence = (
            "; ".join([f"{parts[0]} of retained cells", *parts[1:]]) if parts else "near the middle on every trait"
        )
        sentences.append(f"{sentence[0].upper()}{sentence[1:]}.")
    return sentences


def _words(trait: Trait) -> tuple[str, ...]:
    if trait.kind == "number":
        return f"with lower {trait.name}", f"with higher {trait.name}"
    return _WORDS.get(trait.name, ())


def _mean_rank(counts: np.ndarray) -> np.ndarray:
    shares = counts.sum(axis=0) / counts.sum()
    return 0.5 + counts @ (shares.cumsum() - shares / 2 - 0.5) / np.maximum(counts.sum(axis=1), 1)
