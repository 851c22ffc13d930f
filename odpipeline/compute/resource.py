"""The one place that chooses where fits run."""

from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec

from odpipeline.compute.jobs import Compute, LocalCompute
from odpipeline.feedback.errors import PipelineError
from odpipeline.settings import operation


def open_compute(options: operation.Compute) -> AbstractContextManager[Compute]:
    if options.scheduler is None:
        return nullcontext(LocalCompute())
    if find_spec("distributed") is None:
        raise PipelineError(
            "scheduler is set under [compute], but Dask is not installed. Install the extra dask, or remove that key."
        )
    from odpipeline.compute.cluster import connected

    return connected(options.scheduler, options.connect_seconds, options.worker_wait_seconds)
