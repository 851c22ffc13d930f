"""A matrix whose rows are looked up in small tables when they are needed, so that it never has to fit in memory."""

from collections.abc import Sequence

import numpy as np

from odpipeline.clustering.runtime import kernel, read_only


class JoinedRows:
    """Row i is `table[keys[i]]` of each part, side by side. Rows are read as from an array."""

    def __init__(self, parts: Sequence[tuple[np.ndarray, np.ndarray]]) -> None:
        self.parts = [(read_only(np.ascontiguousarray(table, np.float64)), keys) for table, keys in parts if table.size]
        self.shape = len(parts[0][1]), sum(table.shape[1] for table, _ in self.parts)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        chosen = [read_only(np.ascontiguousarray(keys[rows], np.int32)) for _, keys in self.parts]
        out, column = np.empty((len(chosen[0]), self.shape[1])), 0
        for (table, _), keys in zip(self.parts, chosen, strict=True):
            _look_up(table, keys, out, column)
            column += table.shape[1]
        return read_only(out)

    def max(self) -> float:
        return max(table.max() for table, _ in self.parts)

    def min(self) -> float:
        return min(table.min() for table, _ in self.parts)


type Rows = np.ndarray | JoinedRows


@kernel
def _look_up(table: np.ndarray, keys: np.ndarray, out: np.ndarray, first_column: int) -> None:
    for row in range(keys.size):
        key = np.uint32(keys[row])
        for column in range(table.shape[1]):
            out[row, np.uint64(first_column + column)] = table[key, column]
