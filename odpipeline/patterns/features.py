"""The rows that HDBSCAN clusters: the cuts of each pair-day's usual day."""

import numpy as np

from odpipeline.enrichment.variable import Variable
from odpipeline.patterns.counts import KINDS, Counts
from odpipeline.patterns.cuts import by_eighth, cuts_of, eighths_of
from odpipeline.patterns.families import Families
from odpipeline.warehouse.tables.mobility import CUT_COLUMNS

STRUCTURE = "structure"
_FEATURES = tuple(name.replace("trips", "usual") for name in CUT_COLUMNS)
_ENCODING = "square roots of the cuts of the pair's usual day, or of the day itself if it was unusual"


def usual_day_structure(
    counts: Counts, families: Families, unusual_pair: np.ndarray, unusual_day: np.ndarray
) -> Variable:
    """An ordinary pair-day has its family's rhythm for that kind of day. An unusual one keeps its own cuts.

    The pair's volume is rounded to a power of two, since finer steps recur less. Square roots make counting noise the
    same size at every volume.
    """
    pair, day, _ = counts.pair_days
    step = np.rint(np.log2(np.maximum(families.volume, 2**-10))).astype(np.intp)
    steps = np.arange(step.min(), step.max() + 1)
    usual = 2.0 ** steps[:, None, None, None] * cuts_of(eighths_of(families.rhythms))
    row = (((step - steps[0]) * len(families.rhythms) + families.of_pair) * KINDS)[pair] + counts.kind[day]
    usual = usual.reshape(-1, usual.shape[-1])

    unusual = np.flatnonzero(
        np.isin(pair * counts.days + day, unusual_pair.astype(np.intp) * counts.days + unusual_day)
    )
    pairs, position = np.unique(pair[unusual], return_inverse=True)
    own = cuts_of(by_eighth(counts, pairs)[position, day[unusual]])
    row[unusual] = len(usual) + np.arange(len(unusual))
    used = np.bincount(row) > 0
    table, units = np.sqrt(np.vstack([usual, own])[: len(used)][used]), (np.cumsum(used, dtype=np.int32) - 1)[row]
    return Variable(STRUCTURE, _FEATURES, table, counts.over_pair_days(units)[:, None], "cell", _ENCODING)
