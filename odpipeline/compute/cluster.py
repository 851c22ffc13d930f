"""Runs jobs on an existing Dask cluster.

Each step sends each of its variables once, as a table of distinct values and each cell's row in it, and the workers
assemble the matrices. The scheduler keeps a copy until the step ends. Two runs on one cluster share no task or data.
"""

import pickle
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib.metadata import version
from queue import Empty, SimpleQueue
from typing import Any

import dask
from distributed import Client, Future, KilledWorker
from distributed.comm import CommClosedError

from odpipeline.compute.jobs import Job
from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.progress import log

_SECONDS_BETWEEN_LOOKS = 1


@contextmanager
def connected(address: str, connect_seconds: float, worker_wait_seconds: float) -> Iterator[DaskCompute]:
    try:
        client = Client(address, timeout=connect_seconds, set_as_default=False, name="odpipeline")
    except (OSError, ValueError, TypeError) as error:
        raise PipelineError(
            f"The Dask scheduler at {address} cannot be reached ({error}). Start it, correct scheduler under "
            "[compute], or remove that key to compute on this machine."
        ) from None
    try:
        yield DaskCompute(client, address, worker_wait_seconds)
    except KilledWorker:
        raise PipelineError(
            f"One fit killed several workers of {address} in turn, most likely for lack of memory. "
            "Give each worker more, or fewer threads, and run again."
        ) from None
    except CancelledError, CommClosedError:
        raise PipelineError(f"The Dask scheduler at {address} went away. Start it and run again.") from None
    finally:
        client.close()


class DaskCompute:
    def __init__(self, client: Client, address: str, worker_wait_seconds: float) -> None:
        self._client, self._address, self._worker_wait_seconds = client, address, worker_wait_seconds
        # Holding each object keeps its id from being used again.
        self._sent: dict[int, tuple[Any, Future]] = {}

    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        release = version("odpipeline")
        running = {
            self._submit("fit", _work_under, release, job.work, *map(self._shared, job.inputs)): position
            for position, job in enumerate(jobs)
        }
        ended: SimpleQueue[Future] = SimpleQueue()
        for future in running:
            future.add_done_callback(ended.put)
        while running:
            future = self._next_of(ended)
            yield running.pop(future), future.result()
            future.release()

    def _submit(self, kind: str, *call: Any) -> Future:
        # Keys are never derived from the arguments, so that no two runs can share a task.
        return self._client.submit(*call, key=f"odpipeline-{kind}-{uuid.uuid4().hex}")

    def _shared(self, value: Any) -> Future:
        """A task, not scattered data: the scheduler keeps it, and can restore it when its workers have all died."""
        if id(value) not in self._sent:
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
                self._sent[id(value)] = value, self._submit("input", pickle.loads, pickle.dumps(value))
        return self._sent[id(value)][1]

    def _next_of(self, ended: SimpleQueue[Future]) -> Future:
        last_seen, warned = time.monotonic(), False
        while True:
            try:
                return ended.get(timeout=_SECONDS_BETWEEN_LOOKS)
            except Empty:
                if self._client.status != "running":
                    raise CommClosedError from None
            if self._client.nthreads():
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > self._worker_wait_seconds:
                raise PipelineError(
                    f"The Dask scheduler at {self._address} has had no worker for {self._worker_wait_seconds:g} s. "
                    "Start one, or raise worker_wait_seconds under [compute]."
                )
            elif not warned:
                log.warning("The Dask scheduler at %s has no workers. Waiting for one.", self._address)
                warned = True


def _work_under(release: str, work: Any, *inputs: Any) -> Any:
    if (found := version("odpipeline")) != release:
        raise PipelineError(f"A Dask worker has odpipeline {found}, and this is {release}. Install the same on both.")
    return work(*inputs)
