"""Settings of the method. The defaults are the paper's wherever it states one."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from odpipeline.settings.inputs import Section

Engine = Literal["compiled", "reference"]
Share = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]

DEFAULT_CANDIDATES = ("coordinates", "duration", "hour", "day_period", "route_distance")
BUILT_IN_CANDIDATES = (*DEFAULT_CANDIDATES, "straight_distance", "cyclic_hour", "day_type")


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


_ONE_OR_MORE = BeforeValidator(_as_list)


class Discovery(Section):
    """HDBSCAN, which fixes the retained cells and the number of clusters, K."""

    min_cluster_size: Annotated[list[Annotated[int, Field(ge=2)]], _ONE_OR_MORE] = Field(
        [100], min_length=1, description="The fewest cells in a cluster. Of a list, the best value is selected."
    )
    min_samples: Annotated[list[PositiveInt], _ONE_OR_MORE] = Field(
        [16],
        min_length=1,
        description="How many neighbours make a cell dense, as in the `hdbscan` package. Takes a list too.",
    )
    cluster_selection_epsilon: Annotated[list[NonNegativeFloat], _ONE_OR_MORE] = Field(
        [0.1], min_length=1, description="Clusters closer than this, after scaling, are merged. Takes a list too."
    )


class Characterisation(Section):
    """BIRCH and mini-batch k-means, which group the retained cells in each epoch."""

    threshold: PositiveFloat = Field(0.1, description="The largest radius of a BIRCH subcluster, after scaling.")
    branching_factor: int = Field(50, ge=2, description="The most entries in a node of BIRCH's tree.")
    batch_size: PositiveInt = Field(5000, description="The subclusters in each batch of k-means.")
    n_init: PositiveInt = Field(3, description="How many sets of starting centres k-means tries.")
    seed: Seed = Field(42, description="The random seed of k-means, and of the evidence's permutations.")


class Enrichment(Section):
    """The variables that are tested."""

    candidates: list[str] = Field(
        list(DEFAULT_CANDIDATES),
        description="The variables to test, in order: built-in ones, or names under `[variables]`.",
    )
    max_missing_share: Share = Field(
        0.05, description="A candidate is skipped if more than this share of cells have no value."
    )
    day_period_starts: list[Annotated[int, Field(ge=0, le=23)]] = Field(
        [6, 12, 21], min_length=2, description="The local hours at which the periods of `day_period` start."
    )

    @model_validator(mode="after")
    def _nothing_repeats(self) -> Self:
        if len({name.lower() for name in self.candidates}) < len(self.candidates):
            raise ValueError("candidates lists a name twice")
        if self.day_period_starts != sorted(set(self.day_period_starts)):
            raise ValueError("day_period_starts must be increasing hours, such as [6, 12, 21]")
        return self
