"""Regroups a step's rows within the memory that the settings allow."""

from collections.abc import Iterable, Iterator

import polars as pl

from odpipeline.engine.context import StepContext
from odpipeline.mobility.batches import Bucketed, in_whole_buckets


def regrouped(context: StepContext, batches: Iterable[Bucketed]) -> Iterator[pl.DataFrame]:
    return in_whole_buckets(batches, context.workspace.scratch.folder(), context.settings.compute.ingest_memory_gb)
