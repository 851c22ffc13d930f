"""Regroups a step's rows within the memory that the settings and the machine allow."""

from collections.abc import Iterable, Iterator

import polars as pl

from odpipeline.engine.context import StepContext
from odpipeline.feedback.machine import usable_memory
from odpipeline.mobility.batches import Bucketed, in_whole_buckets

_MOST_OF_THE_MEMORY = 0.25


def regrouped(context: StepContext, batches: Iterable[Bucketed]) -> Iterator[pl.DataFrame]:
    memory_gb = min(context.settings.compute.ingest_memory_gb, usable_memory() / 1e9 * _MOST_OF_THE_MEMORY)
    return in_whole_buckets(batches, context.workspace.scratch.folder(), memory_gb)
