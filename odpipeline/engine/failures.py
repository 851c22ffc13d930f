"""Explains why a step failed, and remembers it until the step next succeeds."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import duckdb
import polars as pl
from pydantic import BaseModel

from odpipeline.engine.staleness import MonthState
from odpipeline.engine.step import Step
from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.errors import PipelineError


class Failure(BaseModel):
    cause: str
    attempt: str
    """The fingerprint of the code, settings and files that it failed on."""


def last_failure(state: MonthState, step: str) -> Failure | None:
    return state.store.record(_record_name(step), Failure)


@contextmanager
def failure_remembered(state: MonthState, step: Step) -> Iterator[None]:
    try:
        with storage_faults_explained(state.workspace):
            yield
    except Exception as error:
        cause = str(error) if isinstance(error, PipelineError) else f"{type(error).__name__}: {error}"
        # The disk may be full, or the files unreadable. The first error is the one to report.
        with suppress(OSError, PipelineError):
            state.store.write_record(_record_name(step.name), Failure(cause=cause, attempt=state.attempt(step)))
        raise
    state.store.remove_record(_record_name(step.name))


def _record_name(step: str) -> str:
    return f"_failed_{step}"


@contextmanager
def storage_faults_explained(workspace: Workspace) -> Iterator[None]:
    try:
        yield
    except (OSError, duckdb.Error, pl.exceptions.ComputeError) as error:
        causes = {
            errno.ENOSPC: "No space left on device",
            errno.EDQUOT: "Disk quota exceeded",
            errno.EFBIG: "File too large",
            errno.EACCES: "Permission denied",
            errno.EROFS: "Read-only file system",
        }
        # DuckDB and polars pass on the system's words, but not its error number.
        if cause := next((cause for cause in causes.values() if cause in str(error)), None):
            where = getattr(error, "filename", None) or workspace.data
            raise PipelineError(
                f"{where}: {cause}. Earlier results are as they were. Mend that, and run again."
            ) from None
        raise
