"""How evenly a partition uses its labels, and how far two partitions agree.

Ties decide the enrichment rule, so no result here changes by a bit when labels are renamed or rows reordered: sums
are of integers, or are rounded once.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from odpipeline.clustering import inputs
from odpipeline.feedback.errors import PipelineError


def _codes(labels: ArrayLike) -> np.ndarray:
    """Labels as small non-negative integers."""
    try:
        values = np.asarray(labels)
    except ValueError as error:
        raise PipelineError("Labels must be a flat list with one label a row.") from error
    if values.ndim != 1 or values.size == 0:
        raise PipelineError(f"Labels must be a non-empty list with one label a row, but have shape {values.shape}.")
    if (
        np.can_cast(values.dtype, np.int64)
        and values.dtype != bool
        and values.min() >= -1
        and values.max() <= values.size
    ):
        return values if values.min() >= 0 else values.astype(np.int64) + 1
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise PipelineError("Labels hold NaN or infinity.")
    try:
        return np.unique(values, return_inverse=True)[1]
    except TypeError as error:
        raise PipelineError("Labels must all be numbers or all be text, with none missing.") from error


def _sizes(codes: np.ndarray, counts: np.ndarray | None = None) -> np.ndarray:
    sizes = np.bincount(codes, counts).astype(np.int64)
    return sizes[sizes > 0]


def joint_counts(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each combination of two columns of non-negative integers that occurs, in order, and how often it does."""
    width = int(second.max()) + 1
    # The narrowest numbers sort the quickest.
    joint: np.ndarray = first.astype(np.uint32 if (int(first.max()) + 1) * width < 2**32 else np.int64)
    joint *= width
    np.add(joint, second, out=joint, casting="unsafe")
    joint.sort()
    starts = np.flatnonzero(np.r_[True, joint[1:] != joint[:-1]])
    firsts, seconds = np.divmod(joint[starts].astype(np.int64), width)
    return firsts, seconds, np.diff(starts, append=len(joint))


def _shannon(sizes: np.ndarray) -> float:
    rows = int(sizes.sum())
    values, repeats = np.unique(sizes, return_counts=True)
    terms = zip(values.tolist(), repeats.tolist(), strict=True)
    return math.fsum(size * repeat / rows * math.log(rows / size) for size, repeat in terms)


def _squares(sizes: np.ndarray) -> int:
    return int((sizes * sizes).sum())


def _contingency(a: ArrayLike, b: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sizes of the clusters of `a`, of `b`, and of their non-empty intersections."""
    first, second = _codes(a), _codes(b)
    if first.size != second.size:
        raise PipelineError(f"The two partitions label {first.size:,} and {second.size:,} rows; they must be the same.")
    firsts, seconds, counts = joint_counts(first, second)
    return _sizes(firsts, counts), _sizes(seconds, counts), counts


def evenness(labels: ArrayLike, k: int) -> tuple[float, float]:
    """The entropy and the diversity."""
    sizes = _sizes(_codes(labels))
    if sizes.size > (k := inputs.whole_number(k, "k", 2)):
        raise PipelineError(f"There are {sizes.size:,} different labels, but k is only {k:,}.")
    pairs = int(sizes.sum()) ** 2
    return min(_shannon(sizes) / math.log(k), 1.0), (pairs - _squares(sizes)) * k / (pairs * (k - 1))


def entropy(labels: ArrayLike, k: int) -> float:
    """-Σ p log p / log k over the label shares p, where `k` is the number of clusters asked for."""
    return evenness(labels, k)[0]


def diversity(labels: ArrayLike, k: int) -> float:
    """(1 - Σ p²) / (1 - 1/k) over the label shares p, where `k` is the number of clusters asked for."""
    return evenness(labels, k)[1]


def nmi(a: ArrayLike, b: ArrayLike) -> float:
    """Mutual information over the arithmetic mean of the entropies. Two constant partitions score 1."""
    first, second, joint = map(_shannon, _contingency(a, b))
    total = first + second
    return max(2 * (total - joint) / total, 0.0) if total else 1.0


def ari(a: ArrayLike, b: ArrayLike, *, if_trivial: float = 1.0) -> float:
    """The adjusted Rand index (Hubert and Arabie, 1985). It is undefined if both keep all rows together, or apart."""
    sizes = _contingency(a, b)
    rows = int(sizes[0].sum())
    first, second, joint = (_squares(part) - rows for part in sizes)
    pairs = rows * (rows - 1)
    room = pairs * (first + second) - 2 * first * second
    return 2 * (pairs * joint - first * second) / room if room else if_trivial
