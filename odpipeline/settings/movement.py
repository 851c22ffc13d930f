"""Settings of how rows become transitions."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from odpipeline.settings.inputs import Section
from odpipeline.settings.method import Share


class Transitions(Section):
    max_minutes: float | None = Field(None, gt=0, le=10_080)
    max_speed_kmh: PositiveFloat = 200
    sensor_range_m: NonNegativeFloat = 100
    scan_window_s: float = Field(60, ge=0, le=600)
    shared_after_moves: PositiveInt = 3
    max_lost_share: Share = 0.5
