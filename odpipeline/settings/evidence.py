"""Settings of the evidence behind each decision, and of the studies."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator, model_validator

from odpipeline.settings.inputs import Section
from odpipeline.settings.method import Seed, Share

_AtLeastTwo = Annotated[int, Field(ge=2)]


class Evidence(Section):
    """How each decision is put to the test."""

    seeds: int = Field(
        5, ge=2, description="How many k-means seeds each step is taken under, from the configured one up."
    )
    stable_share: float = Field(0.8, gt=0, le=1, description="The share of seeds that must agree for `stable`.")
    permutations: int = Field(
        199, ge=199, description="How often a variable is permuted. The lowest possible p is 1 / (permutations + 1)."
    )
    significance: float = Field(0.01, gt=0, lt=1, description="Above this p, the verdict is `chance`.")

    @model_validator(mode="after")
    def _significance_can_be_reached(self) -> Self:
        if 1 / (self.permutations + 1) > self.significance:
            raise ValueError(
                f"{self.permutations} permutations cannot give a p-value as low as {self.significance}, "
                "so every verdict would be chance. Raise permutations or significance"
            )
        return self


class Shuffled(Section):
    """The study of shuffled controls."""

    seeds: list[Seed] = Field([11, 22, 33, 44, 55], min_length=1, description="One shuffle is made with each seed.")
    across: Literal["cells", "level"] = Field(
        "cells", description="Shuffles single `cells`, as the paper does, or a `level`: whole sensors, pairs or days."
    )

    @field_validator("seeds")
    @classmethod
    def _no_seed_repeats(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("lists a seed twice")
        return seeds


class Order(Section):
    """The study of other orders of the candidates."""

    max_orders: PositiveInt = Field(120, description="The most orders to try. Of more, a sample is taken.")
    seed: Seed = Field(0, description="The random seed of that sample.")


class Sensitivity(Section):
    """The study of other settings. It tries half and twice the month's own values, or those listed; `[]` tries none."""

    min_cluster_size: list[_AtLeastTwo] | None = Field(None, description="The smallest cluster sizes to try.")
    min_samples: list[PositiveInt] | None = Field(None, description="The numbers of neighbours to try.")
    cluster_selection_epsilon: list[NonNegativeFloat] | None = Field(None, description="The merging distances to try.")
    threshold: list[PositiveFloat] | None = Field(None, description="The BIRCH thresholds to try.")
    k: list[_AtLeastTwo] | None = Field(None, description="The numbers of clusters to try.")


class Recursion(Section):
    """The study of the excluded cells."""

    max_depth: PositiveInt = Field(3, description="The most rounds of discovery.")
    min_cluster_size: int | None = Field(
        None, ge=2, description="The fewest cells in a group: the month's own `min_cluster_size`, unless set."
    )
    min_recovered_share: Share = Field(
        0.05, description="A round that recovers a smaller share of its cells is discarded, and ends the study."
    )


class Studies(Section):
    """What `odpipeline study` tries."""

    shuffled: Shuffled = Shuffled()
    order: Order = Order()
    sensitivity: Sensitivity = Sensitivity()
    recursion: Recursion = Recursion()
