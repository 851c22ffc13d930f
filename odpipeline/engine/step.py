"""What a monthly step declares about itself. Staleness, lineage and its Dagster asset all follow from this."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from odpipeline.warehouse.table import Table

if TYPE_CHECKING:
    from odpipeline.engine.context import StepContext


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
    name: str
    group: str
    description: str
    compute: Callable[[StepContext], None]
    tables: Sequence[Table]
    """The first is the one that the Dagster UI shows as the asset's columns."""
    reads: Sequence[str] = ()
    """Every step whose results it opens."""
    consults: Sequence[Consulted] = ()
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
    on_demand: bool = False
    same_every_month: bool = False
