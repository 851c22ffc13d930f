"""Greedy k-means++ (Arthur and Vassilvitskii, 2007), without measuring every point against every candidate.

Three exact shortcuts. A box tree visits only the points that a candidate could take from their present centre. A
candidate's gain can only fall as centres are added, so one whose last gain is already beaten is not measured again.
And the points that it could take can only become fewer, so once they are few they are remembered.
"""

from typing import NamedTuple

import numpy as np

from odpipeline.clustering.box_tree import BoxTree, box_tree
from odpipeline.clustering.projection import NO_LIMIT, Projection, project, screen_limit, squared_distance
from odpipeline.clustering.runtime import as_int64, inline, kernel, read_only
from odpipeline.clustering.simd import first_bit
from odpipeline.clustering.single_search import SingleSearch, begin, new_single_search, next_points

_REMEMBERED = 24


class _State(NamedTuple):
    weights: np.ndarray
    slack: np.ndarray
    closest: np.ndarray  # Each row's squared distance to its nearest centre.
    potential: np.ndarray  # A binary tree of sums of weight times `closest`, with the rows as its second half.
    gain_ceiling: np.ndarray
    above: np.ndarray  # The box that holds each slot.
    taken: np.ndarray  # The slots that a candidate would take: one row for the best so far, one for the next.
    taken_at: np.ndarray
    remembered: np.ndarray  # For each row: how many slots it could take (-1 if not known), then those slots.
    candidates: np.ndarray


@inline
def _draw(potential: np.ndarray, rows: int, uniform: float) -> int:
    """The first row at which the running potential reaches this share of the total."""
    node, rest, leaves = 1, uniform * potential[1], potential.size // 2
    while node < leaves:
        node *= 2
        right = rest > potential[node]
        rest -= potential[node] * right
        node += right
    return min(node - leaves, rows - 1)


@inline
def _capture(tree: BoxTree, reach: np.ndarray, state: _State, slot: int, squared: float) -> None:
    """Give a point a nearer centre, and update the sums and the reach above it."""
    row = tree.order[slot]
    state.closest[row] = squared
    node = state.potential.size // 2 + row
    state.potential[node] = state.weights[row] * squared
    while node > 1:
        node >>= 1
        state.potential[node] = state.potential[2 * node] + state.potential[2 * node + 1]
    before, after = reach[slot], screen_limit(tree.projection, squared, state.slack[row])
    reach[slot] = after
    while slot != tree.size and before == reach[state.above[slot]]:
        slot = as_int64(state.above[slot])
        first = tree.first[slot - tree.size]
        for child in range(first, first + tree.children[slot - tree.size]):
            after = max(after, reach[child])
        reach[slot] = after
        if after == before:
            break


@inline
def _appraise(
    tree: BoxTree, search: SingleSearch, x: np.ndarray, state: _State, candidate: int, out: int
) -> tuple[float, int]:
    """The potential that a candidate would remove, and how many points it would take, listed in `taken[out]`."""
    remembered, gain, count, seen = state.remembered[candidate], 0.0, 0, 0
    if remembered[0] < 0:
        begin(tree, search, x, candidate)
    level, first, wanted = as_int64(0), 0, 0
    while state.closest[candidate] > 0:
        if remembered[0] < 0:
            if not wanted:
                first, wanted, level = next_points(tree, search, level)
            slot, wanted = first + first_bit(wanted) if wanted else -1, wanted & (wanted - 1)
        else:
            seen += 1
            slot = remembered[seen] if seen <= remembered[0] else -1
        if slot < 0:
            break
        row = as_int64(tree.order[slot])
        squared = squared_distance(x, row, x, candidate)
        if squared < state.closest[row]:
            gain += state.weights[row] * (state.closest[row] - squared)
            state.taken[out, count], state.taken_at[out, count] = slot, squared
            count += 1
    if count <= _REMEMBERED:
        remembered[0] = count
        for i in range(count):
            remembered[1 + i] = state.taken[out, i]
    return gain, count


@kernel
def _choose(
    tree: BoxTree, search: SingleSearch, x: np.ndarray, uniforms: np.ndarray, state: _State, chosen: np.ndarray
) -> None:
    for box in range(tree.first.size):
        for child in range(tree.first[box], tree.first[box] + tree.children[box]):
            state.above[child] = tree.size + box
    for slot in range(tree.size):
        _capture(tree, search.reach, state, slot, squared_distance(x, as_int64(tree.order[slot]), x, chosen[0]))
    candidates, trials = state.candidates, uniforms.shape[1]
    for centre in range(1, chosen.size):
        for trial in range(trials):
            candidates[trial] = _draw(state.potential, tree.size, uniforms[centre - 1, trial])
        best_gain, best_trial, best_count, spare = -1.0, 0, 0, as_int64(0)
        while True:
            trial, ceiling = -1, -1.0
            for other in range(trials):
                if candidates[other] >= 0 and state.gain_ceiling[candidates[other]] > ceiling:
                    trial, ceiling = other, state.gain_ceiling[candidates[other]]
            if trial < 0 or ceiling < best_gain or (ceiling == best_gain and trial > best_trial):
                break
            candidate, candidates[trial] = candidates[trial], -1
            gain, count = _appraise(tree, search, x, state, candidate, spare)
            state.gain_ceiling[candidate] = gain
            if gain > best_gain or (gain == best_gain and trial < best_trial):
                best_gain, best_trial, best_count, spare = gain, trial, count, 1 - spare
                chosen[centre] = candidate
        for i in range(best_count):
            _capture(tree, search.reach, state, as_int64(state.taken[1 - spare, i]), state.taken_at[1 - spare, i])


def seed_centres(
    projection: Projection, x: np.ndarray, weights: np.ndarray, first: int, uniforms: np.ndarray
) -> np.ndarray:
    """Row `first`, then for each row of `uniforms` the best of the candidates that it draws."""
    x, rows = read_only(x), len(x)
    projected, slack = project(projection, x)
    tree = box_tree(projection, projected)
    slots = rows + tree.first.size
    state = _State(
        weights=weights,
        slack=slack,
        closest=np.empty(rows),
        potential=np.zeros(2 << rows.bit_length()),
        gain_ceiling=np.full(rows, np.inf),
        above=np.empty(slots, np.int32),
        taken=np.empty((2, rows), np.int32),
        taken_at=np.empty((2, rows)),
        remembered=np.full((rows, 1 + _REMEMBERED), -1, np.int32),
        candidates=np.empty(uniforms.shape[1], np.int64),
    )
    chosen = np.full(len(uniforms) + 1, first, np.int64)
    _choose(tree, new_single_search(tree, reach=np.full(slots, NO_LIMIT, np.float32)), x, uniforms, state, chosen)
    return x[chosen]
