"""Settings of the evidence behind each decision, and of the studies."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator, model_validator

from odpipeline.settings.inputs import Section
from odpipeline.settings.method import Seed, Share


class Evidence(Section):
    seeds: int = Field(5, ge=2)
    stable_share: float = Field(0.8, gt=0, le=1)
    permutations: int = Field(199, ge=199)
    significance: float = Field(0.01, gt=0, lt=1)

    @model_validator(mode="after")
    def _significance_can_be_reached(self) -> Self:
        if 1 / (self.permutations + 1) > self.significance:
            raise ValueError(
                f"{self.permutations} permutations cannot give a p-value as low as {self.significance}, "
                "so every verdict would be chance. Raise permutations or significance"
            )
        return self


class Shuffled(Section):
    seeds: list[Seed] = Field([11, 22, 33, 44, 55], min_length=1)
    across: Literal["cells", "level"] = "cells"

    @field_validator("seeds")
    @classmethod
    def _no_seed_repeats(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("lists a seed twice")
        return seeds


class Order(Section):
    max_orders: PositiveInt = 120
    seed: Seed = 0


class Sensitivity(Section):
    """Unless listed, the values tried are half and twice the month's own."""

    min_cluster_size: list[Annotated[int, Field(ge=2)]] | None = None
    min_samples: list[PositiveInt] | None = None
    cluster_selection_epsilon: list[NonNegativeFloat] | None = None
    threshold: list[PositiveFloat] | None = None
    k: list[Annotated[int, Field(ge=2)]] | None = None


class Recursion(Section):
    max_depth: PositiveInt = 3
    min_cluster_size: int | None = Field(None, ge=2)
    min_recovered_share: Share = 0.05


class Studies(Section):
    shuffled: Shuffled = Shuffled()
    order: Order = Order()
    sensitivity: Sensitivity = Sensitivity()
    recursion: Recursion = Recursion()
