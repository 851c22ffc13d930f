"""A month's mask, and other masks of the same cells."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from odpipeline.compute.jobs import Compute, Finished, Job, finish
from odpipeline.enrichment.population import Configuration, unit_labels
from odpipeline.enrichment.variable import Variable
from odpipeline.settings.method import Engine


@dataclass(frozen=True)
class Mask:
    """The structure, labels and trips cover every cell of the tensor."""

    structure: Variable
    labels: np.ndarray
    trips: np.ndarray
    configuration: Configuration
    engine: Engine


def rediscover(
    structure: Variable,
    name: str,
    configurations: Sequence[Configuration],
    engine: Engine,
    compute: Compute,
    finished: Finished,
) -> list[np.ndarray]:
    """A label for each unit under each configuration. `name` stands for the structure's cells among finished fits."""
    by_tree = defaultdict(list)
    for configuration in configurations:
        by_tree[configuration.min_samples].append(configuration)
    names = {configuration: f"{configuration} on {name}" for configuration in configurations}
    jobs = {
        tuple(names[each] for each in group): Job(
            partial(unit_labels, configurations=group, engine=engine), [structure]
        )
        for group in by_tree.values()
    }
    finish(compute, jobs, finished)
    return [finished[names[configuration]] for configuration in configurations]
