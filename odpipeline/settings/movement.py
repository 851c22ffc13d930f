"""Settings of how rows become transitions between places."""

from typing import Literal, Self

from pydantic import Field, model_validator

from odpipeline.settings.inputs import Section, Values

H3_RESOLUTION = 8


class Transitions(Section):
    """The rules that leave rows out."""

    max_minutes: float | None = Field(
        None, gt=0, le=10_080, description="The longest journey: 60 for detections, and 180 for trips and smart cards."
    )
    keep_round_trips: bool = Field(
        False, description="Keeps journeys that end where they began, which are the diagonal of a matrix."
    )
    max_speed_kmh: float = Field(
        200, gt=0, description="A faster move between sensors is impossible, unless many devices make it alike."
    )
    sensor_range_m: float = Field(100, ge=0, description="How far away a sensor can see a device, in metres.")
    scan_window_s: float = Field(
        60, ge=0, le=600, description="How long a sensor collects sightings before it stamps them, in seconds."
    )
    shared_after_moves: int = Field(
        3, gt=0, description="An identifier with this many impossible moves in a month is shared by several devices."
    )
    fixed_after_hours: float = Field(
        2, gt=0, description="A device that alternates between neighbouring sensors for this long is fixed."
    )
    large_loss_share: float = Field(0.1, ge=0, le=1, description="Losing more than this to faults is a failed check.")
    max_lost_share: float = Field(0.5, ge=0, le=1, description="Losing more than this to faults fails the month.")


class Stations(Section):
    """How stations are told apart when there is no sensor table."""

    same_place_m: float = Field(200, ge=0, description="Two positions within this many metres are one place.")


class Zoning(Section):
    """Zones that stand in for stations: polygons from a file, or else H3 cells."""

    path: str = Field(
        "", description="Polygons as GeoJSON, a GeoPackage or a shapefile, in any projection. It may be zipped."
    )
    columns: dict[Literal["zone", "name"], str] = Field(
        {}, description="The file's fields that hold each zone's id (`zone`) and its `name`."
    )
    keep: dict[str, Values] = Field({}, description="Their field = the values to keep; other shapes are left out.")
    layer: str | None = Field(None, description="The layer to read, where the file has several.")
    crs: str | None = Field(None, description="The projection, such as `EPSG:2263`, where the file does not state it.")
    h3_resolution: int | None = Field(
        None, ge=3, le=11, description="The size of H3 cells, without a `path`: 8, about 1 km across, unless set."
    )

    @model_validator(mode="after")
    def _polygons_or_cells(self) -> Self:
        if self.path and self.h3_resolution:
            raise ValueError("give either path (polygons) or h3_resolution (cells)")
        if not self.path and (self.columns or self.keep or self.layer or self.crs):
            raise ValueError("path is missing")
        return self
