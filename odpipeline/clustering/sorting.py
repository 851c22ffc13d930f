"""Sorts rows by several integer keys, and finds the runs of equal ones."""

import numpy as np

# Keys with this many bits more than the positions leave few ties, so part of another is not worth packing.
_SPARE_BITS = 8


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

    NumPy sorts plain words many times faster than it sorts by keys. So as many of the keys' bits as fit are packed
    into a word above each row's position. Only the rows that tie on those are sorted by the rest.
    """
    if not (rows := len(keys[0])):
        return np.empty(0, dtype=np.int64)
    position_bits = rows.bit_length()
    spans = [(key, least, (int(key.max()) - int(least)).bit_length()) for key in keys for least in [key.min()]]
    width = 32 if position_bits + sum(bits for *_, bits in spans) <= 32 else 64
    word = np.arange(rows, dtype=f"uint{width}")
    room, rest, part = width - position_bits, [], np.empty_like(word)
    for key, least, bits in spans:
        if bits > room and (not room or width - room >= 2 * position_bits + _SPARE_BITS):
            rest.append(key)
            room = 0
        elif bits:
            np.subtract(key, least, out=part.view(f"int{width}"), dtype=f"int{width}", casting="unsafe")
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
    order = word.view(np.int64) if width == 64 else word.astype(np.int64)
    if rest:
        tied_rows = order[tied]
        order[tied] = tied_rows[sort_order(runs, *(key[tied_rows] for key in rest))]
    return order
