"""Settings of the tensor and of the usual day."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from odpipeline.settings.inputs import Section


class Tensor(Section):
    slot_minutes: Literal[15, 30, 60] = 60
    structure: Literal["cuts", "wavelet"] | Annotated[list[str], Field(min_length=1)] = "cuts"
    wavelet: str = "haar"
    wavelet_coefficients: PositiveInt = 12


class Calendar(Section):
    country: str | None = None
    subdivision: str | None = None
