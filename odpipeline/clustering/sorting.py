"""Sorts rows by several integer keys, and finds the runs of equal ones."""

import numpy as np


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """True where a row's keys differ from the row before."""
    starts = np.zeros(len(keys[0]), dtype=bool)
    starts[:1] = True
    for key in keys:
        starts[1:] |= key[1:] != key[:-1]
    return starts


def ties(starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are not alone in their run, given `run_starts`, and a rising number for the run of each."""
    tied = np.flatnonzero(~(starts & np.append(starts[1:], True)))
    return tied, np.cumsum(starts.take(tied))


def sort_order(*keys: np.ndarray) -> np.ndarray:
    """The stable order of rows by integer keys, the first key deciding first.

    NumPy sorts plain 64-bit words many times faster than it sorts by keys. So as many of the keys' bits as fit are
    packed into a word above each row's position. Only the rows that tie on those are sorted by the rest.
    """
    if not len(keys[0]):
        return np.empty(0, dtype=np.int64)
    word = np.arange(len(keys[0]), dtype=np.uint64)
    position_bits = len(word).bit_length()
    room, rest, part = 64 - position_bits, [], np.empty_like(word)
    for key in keys:
        if not room:
            rest.append(key)
        elif bits := (int(key.max()) - int(least := key.min())).bit_length():
            np.subtract(key, least, out=part.view(np.int64), dtype=np.int64, casting="unsafe")
            if bits > room:
                rest.append(part & (1 << bits - room) - 1)
                part >>= bits - room
            room = max(room - bits, 0)
            part <<= position_bits + room
            word |= part
    word.sort()
    if rest:
        tied, runs = ties(run_starts(np.right_shift(word, position_bits, out=part)))
    word &= (1 << position_bits) - 1
    order = word.view(np.int64)
    if rest:
        rows = order[tied]
        order[tied] = rows[sort_order(runs, *(key[rows] for key in rest))]
    return order
