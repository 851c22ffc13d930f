"""A unit of heavy work, and what runs it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from odpipeline.feedback.machine import release_free_memory
from odpipeline.feedback.progress import Progress


class Job(NamedTuple):
    """Stands for `work(*inputs)`. The inputs are the large arguments: a cluster receives each object once."""

    work: Callable[..., Any]
    inputs: Sequence[Any]


class Compute(Protocol):
    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        """Each job's position and result, as it finishes."""


class Finished(Protocol):
    """Arrays by name. A dictionary will do."""

    def __contains__(self, name: str, /) -> bool: ...

    def __getitem__(self, name: str, /) -> np.ndarray: ...

    def __setitem__(self, name: str, array: np.ndarray, /) -> None: ...


class LocalCompute:
    """One job at a time, since each uses every core itself."""

    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        for position, job in enumerate(jobs):
            release_free_memory()
            yield position, job.work(*job.inputs)


def result_of(compute: Compute, job: Job) -> Any:
    [(_, result)] = compute.run([job])
    return result


def finish(compute: Compute, jobs: Mapping[tuple[str, ...], Job], finished: Finished) -> None:
    """Runs the jobs whose results are not there yet. Each returns one array for each name in its key."""
    waiting = [names for names in jobs if not all(name in finished for name in names)]
    progress = Progress("Fits", len(waiting))
    for done, (position, arrays) in enumerate(compute.run([jobs[names] for names in waiting]), start=1):
        for name, array in zip(waiting[position], arrays, strict=True):
            finished[name] = array
        progress.reach(done)
