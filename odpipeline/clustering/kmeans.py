"""Mini-batch k-means (Sculley, 2010) as scikit-learn runs it, drawing the same random numbers in the same order.

The two give the same centres unless a tie parts them, and then differ as two seeds would. Ties are common when K is
close to the size of the seeding sample.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from odpipeline.clustering import inputs, reference
from odpipeline.clustering.box_tree import BoxTree, box_tree, refit
from odpipeline.clustering.labelling import find_nearest, label_rows
from odpipeline.clustering.projection import Projection, prefetch_row, project, project_again, projection_of
from odpipeline.clustering.runtime import as_int64, kernel, read_only
from odpipeline.clustering.seeding import seed_centres
from odpipeline.clustering.simd import prefetch
from odpipeline.clustering.workers import Workers
from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.progress import Progress

# scikit-learn's defaults.
_MOST_PASSES = 100
_PATIENCE = 10
_REASSIGNMENT_RATIO = 0.01

_ROWS_AHEAD = 12


class KMeans(NamedTuple):
    centres: np.ndarray
    labels: np.ndarray
    inertia: float


class KMeansOptions(NamedTuple):
    k: int
    seed: int
    batch_size: int
    n_init: int


def checked_options(k: int, seed: int, batch_size: int, n_init: int) -> KMeansOptions:
    return KMeansOptions(
        inputs.whole_number(k, "k", 1),
        inputs.whole_number(seed, "seed", 0, 2**32 - 1),
        inputs.whole_number(batch_size, "batch_size", 1),
        inputs.whole_number(n_init, "n_init", 1),
    )


def _tree_of(projection: Projection, centres: np.ndarray) -> BoxTree:
    return box_tree(projection, project(projection, read_only(centres))[0])


def _initial_centres(
    projection: Projection,
    x: np.ndarray,
    weights: np.ndarray,
    options: KMeansOptions,
    rng: np.random.RandomState,
    workers: Workers,
) -> np.ndarray:
    """The best of several seedings, each on its own sample, as judged on one more sample."""
    k, rows = options.k, len(x)
    size = min(3 * options.batch_size if 3 * options.batch_size >= k else 3 * k, rows)
    judges = rng.randint(0, rows, size)
    judge_rows = x[judges]
    draws = []
    for _ in range(options.n_init):
        sample = rng.randint(0, rows, size) if size < rows else np.arange(rows)
        first = rng.choice(size, p=weights[sample] / weights[sample].sum())
        draws.append((sample, first, rng.uniform(size=(k - 1, 2 + int(math.log(k))))))

    def attempt(draw: tuple[np.ndarray, int, np.ndarray]) -> tuple[float, np.ndarray]:
        sample, first, uniforms = draw
        centres = seed_centres(projection, x[sample], weights[sample], first, uniforms)
        squared = find_nearest(_tree_of(projection, centres), centres, judge_rows, np.full(size, -1, np.int32))
        return (squared * weights[judges]).sum(), centres

    return min(workers.map(attempt, draws), key=lambda result: result[0])[1]


@kernel
def _look_up(shares: np.ndarray, guide: np.ndarray, uniforms: np.ndarray, drawn: np.ndarray) -> None:
    """The first row whose running share exceeds each uniform. `guide` gives a nearby row to start from."""
    for i in range(uniforms.size):
        drawn[i] = guide[int(uniforms[i] * guide.size)]
        prefetch(shares, drawn[i])
    for i in range(uniforms.size):
        while shares[drawn[i]] <= uniforms[i]:
            drawn[i] += 1


def _sampler(weights: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Turns uniforms into the rows that `rng.choice` would draw, without its pass over the weights each time."""
    shares = np.cumsum(weights / weights.sum())
    shares /= shares[-1]
    buckets = 1 << (len(weights).bit_length() - 1)  # A power of two, so that scaling by it is exact.
    guide = np.cumsum(np.bincount((shares * buckets).astype(np.intp) + 1))[:buckets].astype(np.int32)

    def rows_at(uniforms: np.ndarray) -> np.ndarray:
        _look_up(shares, guide, uniforms, drawn := np.empty(len(uniforms), np.intp))
        return drawn

    return rows_at


@kernel
def _take(x: np.ndarray, labels: np.ndarray, drawn: np.ndarray, batch: np.ndarray, guesses: np.ndarray) -> None:
    for i in range(drawn.size):
        soon = drawn[min(i + _ROWS_AHEAD, drawn.size - 1)]
        prefetch_row(x, soon)
        prefetch(labels, soon)
        row = drawn[i]
        guesses[i] = labels[row]
        for column in range(x.shape[1]):
            batch[i, column] = x[row, column]


@kernel
def _move_centres(batch: np.ndarray, labels: np.ndarray, centres: np.ndarray, counts: np.ndarray) -> None:
    """Keep each centre at the mean of all the rows that it has been given."""
    for row in range(len(batch)):
        prefetch_row(centres, as_int64(labels[min(row + _ROWS_AHEAD, len(batch) - 1)]))
        centre = labels[row]
        counts[centre] += 1
        share = 1 / counts[centre]
        for column in range(batch.shape[1]):
            centres[centre, column] += (batch[row, column] - centres[centre, column]) * share


def _reassign(batch: np.ndarray, centres: np.ndarray, counts: np.ndarray, rng: np.random.RandomState) -> None:
    """Move the centres that attract almost nothing onto rows of the batch, at most half as many as it has."""
    starved = counts < _REASSIGNMENT_RATIO * counts.max()
    if starved.sum() > len(batch) / 2:
        starved[np.argsort(counts)[len(batch) // 2 :]] = False
    if starved.any():
        centres[starved] = batch[rng.choice(len(batch), replace=False, size=starved.sum())]
        counts[starved] = counts[~starved].min()


def _fit(x: np.ndarray, weights: np.ndarray, options: KMeansOptions, workers: Workers) -> KMeans:
    rows, k, size = len(x), options.k, min(options.batch_size, len(x))
    rng, projection = np.random.RandomState(options.seed), projection_of(x)
    centres = _initial_centres(projection, x, weights, options, rng, workers)
    projected = project(projection, read_only(centres))[0]
    tree, counts, labels = box_tree(projection, projected), np.zeros(k), np.full(rows, -1, np.int32)
    batch, nearest = np.empty((size, x.shape[1])), np.empty(size, np.int32)
    smoothing = min(2 * size / (rows + 1), 1)
    smoothed, lowest, stalled, since_reassignment = 0.0, math.inf, 0, 0
    steps = _MOST_PASSES * rows // size
    progress = Progress("k-means batches, stopping once settled", steps)
    rows_at = _sampler(weights)

    def draw_and_label(uniforms: np.ndarray, start: int, stop: int) -> np.ndarray:
        """Threads may overwrite one another's `labels`, which are only guesses until the end."""
        drawn, own = rows_at(uniforms[start:stop]), slice(start, stop)
        _take(read_only(x), labels, drawn, batch[own], nearest[own])
        squared = find_nearest(tree, centres, batch[own], nearest[own])
        labels[drawn] = nearest[own]
        return squared

    for step in range(steps):
        inertia = np.concatenate(workers.spread(partial(draw_and_label, rng.random_sample(size)), size, "Batch")).mean()
        since_reassignment += size
        reassigning = since_reassignment >= 10 * k or not counts.all()
        _move_centres(batch, nearest, centres, counts)
        if reassigning:
            since_reassignment = 0
            _reassign(batch, centres, counts, rng)
            projected = project(projection, read_only(centres))[0]
            tree = box_tree(projection, projected)
        else:
            project_again(projection, read_only(centres), np.flatnonzero(np.bincount(nearest) > 0), projected)
            refit(tree, projected)
        progress.reach(step)
        # The first batch measures only the seeding.
        if step > 0:
            smoothed = inertia if step == 1 else smoothed * (1 - smoothing) + inertia * smoothing
            lowest, stalled = (smoothed, 0) if smoothed < lowest else (lowest, stalled + 1)
            if stalled >= _PATIENCE:
                break
    squared = label_rows(tree, centres, x, labels, workers)
    return KMeans(centres, labels, float((squared * weights).sum()))


def minibatch_kmeans(
    x: ArrayLike,
    k: int,
    *,
    weights: ArrayLike | None = None,
    seed: int = 42,
    batch_size: int = 5000,
    n_init: int = 3,
    engine: str = "compiled",
) -> KMeans:
    """`k` centres, the int32 label of each row's nearest one, and the weighted sum of squared distances."""
    options = checked_options(k, seed, batch_size, n_init)
    rows = inputs.as_rows(x)
    row_weights = inputs.as_weights(weights, len(rows))
    if options.k > len(rows):
        raise PipelineError(f"k is {options.k:,}, but there are only {len(rows):,} rows to cluster.")
    if inputs.is_reference(engine):
        return KMeans(*reference.minibatch_kmeans(rows, row_weights, *options))
    with Workers() as workers:
        return _fit(rows, row_weights, options, workers)
