"""What a step declares about itself. Its staleness, its lineage and its Dagster asset all follow from this."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from odpipeline.engine.result import Result
from odpipeline.settings.model import Settings
from odpipeline.warehouse.manifest import Manifest
from odpipeline.warehouse.store import MonthStore
from odpipeline.warehouse.table import Table


class Check(NamedTuple):
    name: str
    description: str
    warns: bool = False
    """A failure is a warning. Otherwise it is an error, and nothing is stored."""


class Consulted(NamedTuple):
    """A result that is used if it is there, and blocks nothing if it is not."""

    step: str
    months_back: int = 0


@dataclass(frozen=True)
class Step:
    """Something that is computed for each month."""

    name: str
    group: str
    description: str
    compute: Callable[[Any], None]
    """Takes a `StepContext`."""
    tables: Sequence[Table]
    """The first is the one that the Dagster UI shows as the asset's columns."""
    reads: Sequence[str] = ()
    """Every step whose results it opens."""
    consults: Sequence[Consulted] = ()
    consults_earlier: str | None = None
    """A step whose published results it consults in every earlier month."""
    settings: Sequence[str] = ()
    """The dotted keys of every setting that its results depend on."""
    paths: Sequence[str] = ()
    """The user's files that it reads, other than the source's."""
    reads_raw: bool = False
    checks: Sequence[Check] = ()
    column_sources: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For columns of the first table, the upstream "step.column" that each is derived from."""
    revision: int = 1
    """Raised whenever a change to the code alters its results, which makes stored ones stale."""
    versions: Mapping[str, str] = field(default_factory=dict)
    """The versions of other code that decides its results, such as a library of holidays."""
    on_demand: bool = False
    same_every_month: bool = False
    days: Callable[[Result], Mapping[str, float]] | None = None
    """How much a result holds on each local day. A change in the raw files may not take such a day away."""


@dataclass(frozen=True)
class Product:
    """Something that is computed from all published months, whenever one of them changes."""

    name: str
    description: str
    compute: Callable[[Any], None]
    """Takes a `ProductContext`."""
    tables: Sequence[Table] = ()
    reads: Sequence[str] = ()
    """The steps, and the other products, whose results it opens."""
    settings: Sequence[str] = ()
    revision: int = 1


@dataclass(frozen=True)
class Pipeline:
    """Everything that the engine is given to run."""

    steps: Callable[[Settings], dict[str, Step]]
    """In running order."""
    products: Callable[[Settings], dict[str, Product]]
    before_publishing: Callable[[MonthStore, Mapping[str, Manifest]], None]
    """Called with the results that a month is about to show."""
    provenance: Callable[[Mapping[MonthStore, Mapping[str, Manifest]]], dict[Table, pl.DataFrame]]
    """The catalogue's tables about the published results themselves."""
