"""Greedy k-means++ (Arthur and Vassilvitskii, 2007), without measuring every point against every candidate.

Two exact shortcuts. A box tree visits only the points that a candidate could take from their present centre. And a
candidate's gain can only fall as centres are added, so one whose last gain is already beaten is not measured again.
"""

from typing import NamedTuple

import numpy as np

from odpipeline.clustering.box_tree import BoxTree, box_tree
from odpipeline.clustering.frame import NO_LIMIT, Frame, project, screen_limit, squared_distance
from odpipeline.clustering.runtime import frozen, inline, kernel, wide
from odpipeline.clustering.search import Walk, begin, new_walk, next_point


class _State(NamedTuple):
    weights: np.ndarray
    slack: np.ndarray
    closest: np.ndarray  # Each row's squared distance to its nearest centre.
    potential: np.ndarray  # A binary tree of sums of weight times `closest`, with the rows as its second half.
    gain_ceiling: np.ndarray
    above: np.ndarray  # The box that holds each slot.
    taken: np.ndarray  # The slots that a candidate would take: one row for the best so far, one for the next.
    taken_at: np.ndarray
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
    before, after = reach[slot], screen_limit(tree.frame, squared, state.slack[row])
    reach[slot] = after
    while slot != tree.size and before == reach[state.above[slot]]:
        slot = wide(state.above[slot])
        first = tree.first[slot - tree.size]
        for child in range(first, first + tree.children[slot - tree.size]):
            after = max(after, reach[child])
        reach[slot] = after
        if after == before:
            break


@kernel
def _choose(tree: BoxTree, walk: Walk, x: np.ndarray, uniforms: np.ndarray, state: _State, chosen: np.ndarray) -> None:
    for box in range(tree.first.size):
        for child in range(tree.first[box], tree.first[box] + tree.children[box]):
            state.above[child] = tree.size + box
    for slot in range(tree.size):
        _capture(tree, walk.reach, state, slot, squared_distance(x, wide(tree.order[slot]), x, chosen[0]))
    candidates, trials = state.candidates, uniforms.shape[1]
    for centre in range(1, chosen.size):
        for trial in range(trials):
            candidates[trial] = _draw(state.potential, tree.size, uniforms[centre - 1, trial])
        best_gain, best_trial, best_count, spare = -1.0, 0, 0, 0
        while True:
            trial, ceiling = -1, -1.0
            for other in range(trials):
                if candidates[other] >= 0 and state.gain_ceiling[candidates[other]] > ceiling:
                    trial, ceiling = other, state.gain_ceiling[candidates[other]]
            if trial < 0 or ceiling < best_gain or (ceiling == best_gain and trial > best_trial):
                break
            candidate, gain, count = candidates[trial], 0.0, 0
            candidates[trial] = -1
            level = begin(tree, walk, x, candidate)[1]
            while state.closest[candidate] > 0:
                slot, level = next_point(tree, walk, level, np.float32(NO_LIMIT), np.int32(0))
                if slot < 0:
                    break
                row = wide(tree.order[slot])
                squared = squared_distance(x, row, x, candidate)
                if squared < state.closest[row]:
                    gain += state.weights[row] * (state.closest[row] - squared)
                    state.taken[spare, count], state.taken_at[spare, count] = slot, squared
                    count += 1
            state.gain_ceiling[candidate] = gain
            if gain > best_gain or (gain == best_gain and trial < best_trial):
                best_gain, best_trial, best_count, spare = gain, trial, count, 1 - spare
                chosen[centre] = candidate
        for i in range(best_count):
            _capture(tree, walk.reach, state, wide(state.taken[1 - spare, i]), state.taken_at[1 - spare, i])


def seed_centres(frame: Frame, x: np.ndarray, weights: np.ndarray, first: int, uniforms: np.ndarray) -> np.ndarray:
    """Row `first`, then for each row of `uniforms` the best of the candidates that it draws."""
    x, rows = frozen(x), len(x)
    projected, slack = project(frame, x)
    tree = box_tree(frame, projected)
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
        candidates=np.empty(uniforms.shape[1], np.int64),
    )
    chosen = np.full(len(uniforms) + 1, first, np.int64)
    _choose(tree, new_walk(tree, reach=np.full(slots, NO_LIMIT, np.float32)), x, uniforms, state, chosen)
    return x[chosen]
