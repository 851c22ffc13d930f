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
    min_cluster_size: Annotated[list[Annotated[int, Field(ge=2)]], _ONE_OR_MORE] = Field([100], min_length=1)
    min_samples: Annotated[list[PositiveInt], _ONE_OR_MORE] = Field([16], min_length=1)
    cluster_selection_epsilon: Annotated[list[NonNegativeFloat], _ONE_OR_MORE] = Field([0.1], min_length=1)


class Characterisation(Section):
    threshold: PositiveFloat = 0.1
    branching_factor: int = Field(50, ge=2)
    batch_size: PositiveInt = 5000
    n_init: PositiveInt = 3
    seed: Seed = 42


class Enrichment(Section):
    candidates: list[str] = list(DEFAULT_CANDIDATES)
    max_missing_share: Share = 0.05
    day_period_starts: list[Annotated[int, Field(ge=0, le=23)]] = Field([6, 12, 21], min_length=2)

    @model_validator(mode="after")
    def _nothing_repeats(self) -> Self:
        if len({name.lower() for name in self.candidates}) < len(self.candidates):
            raise ValueError("candidates lists a name twice")
        if self.day_period_starts != sorted(set(self.day_period_starts)):
            raise ValueError("day_period_starts must be increasing hours, such as [6, 12, 21]")
        return self
