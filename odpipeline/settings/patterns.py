"""Settings of the tensor, the calendar and the usual day."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from odpipeline.settings.inputs import Section
from odpipeline.settings.method import Seed


class Tensor(Section):
    slot_minutes: Literal[15, 30, 60] = Field(60, description="The length of a cell's slot.")
    structure: Literal["usual_day", "cuts", "wavelet"] | Annotated[list[str], Field(min_length=1)] = Field(
        "usual_day", description="What HDBSCAN clusters: usual days, the day's own cuts, wavelets, or your variables."
    )
    wavelet: str = Field("haar", description="A discrete wavelet of PyWavelets, for the wavelet structure.")
    wavelet_coefficients: PositiveInt = Field(12, description="How many of its coarsest coefficients are kept.")


class Calendar(Section):
    country: str | None = Field(None, description="Whose weekends and holidays apply. Default: the time zone's.")
    subdivision: str | None = Field(None, description="The region, such as SCT or MD, whose own holidays apply too.")


class UsualDays(Section):
    families: int | None = Field(None, ge=1, le=30, description="The number of families. Default: as many as recur.")
    significance: float = Field(
        0.001, gt=0, lt=1, description="The p-value, after correcting for the 15 cuts, below which a day is unusual."
    )
    city_significance: float = Field(0.005, gt=0, lt=1, description="The same for the city's whole day.")
    least_change: float = Field(
        0.25, gt=0, description="An unusual count is at least this share from the expected. The city's needs half."
    )
    seed: Seed = Field(0, description="Seeds the families' fit and the random halves.")
