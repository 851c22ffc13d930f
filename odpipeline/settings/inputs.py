"""Settings that say where the user's tables are and how to read them."""

import codecs
from typing import Annotated, ClassVar, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PositiveFloat, model_validator

DateOrder = Literal["day-first", "month-first"]
Preset = Literal["fiware", "things-stack", "chirpstack"]

DETECTION_FIELDS = ("device", "sensor", "time")
TRIP_FIELDS = ("origin", "destination", "start", "end")
TRIP_COORDINATES = ("origin_lat", "origin_lon", "destination_lat", "destination_lon")
TRIP_NAMES = ("origin_name", "destination_name")
KEY_FIELDS = {
    "time": ("time",),
    "origin": ("origin",),
    "destination": ("destination",),
    "sensor": ("sensor",),
    "pair": ("origin", "destination"),
    "cell": ("origin", "destination", "time"),
}


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise ValueError(f"{name!r} is not a time zone name such as 'Europe/Madrid'") from None
    return name


def _known_encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding such as 'cp1252' or 'utf-16'") from None


Zone = Annotated[str, AfterValidator(_known_zone)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class TableFile(Section):
    """How to read a table. `columns` maps our name to theirs; a list joins the parts of a time."""

    FIELDS: ClassVar[tuple[str, ...]] = ()

    path: str = Field(min_length=1)
    columns: dict[str, str | Annotated[list[str], Field(min_length=1)]] = {}
    encoding: Annotated[str, AfterValidator(_known_encoding)] = "utf-8"
    date_order: DateOrder | None = None
    decimal: Literal[".", ","] | None = None
    timezone: Zone | None = None
    sheet: str | None = None

    def known_fields(self) -> tuple[str, ...]:
        return self.FIELDS

    @model_validator(mode="after")
    def _columns_are_ours(self) -> Self:
        if unknown := [name for name in self.columns if name not in self.known_fields()]:
            raise ValueError(
                f'columns has the unknown key {unknown[0]!r}. Write ours = "theirs", '
                f"where ours is one of {', '.join(self.known_fields())}"
            )
        return self


class Source(TableFile):
    kind: Literal["detections", "trips"] = "detections"
    preset: Preset | None = None

    def known_fields(self) -> tuple[str, ...]:
        if self.kind == "trips":
            return TRIP_FIELDS + TRIP_COORDINATES + TRIP_NAMES
        return (*DETECTION_FIELDS, "randomised")

    @model_validator(mode="after")
    def _preset_gives_detections(self) -> Self:
        if self.preset and self.kind == "trips":
            raise ValueError('a preset reads detections, so it needs kind = "detections"')
        return self


class SensorFile(TableFile):
    FIELDS = ("sensor", "lat", "lon", "name")


class Routes(TableFile):
    """Route distances, from a table of pairs (`path`) or a street network (`network`)."""

    FIELDS = ("origin", "destination", "distance_m")

    path: str = ""
    network: str = ""
    mode: Literal["walking", "cycling", "driving"] = "walking"
    max_snap_m: PositiveFloat = 250

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.path) == bool(self.network):
            raise ValueError("give either path (a table of pairs) or network (an OpenStreetMap extract)")
        return self


class VariableFile(TableFile):
    key: Literal["time", "origin", "destination", "sensor", "pair", "cell"]
    values: list[str] = Field(min_length=1)
    categorical: list[str] = []
    tolerance_minutes: float | None = Field(None, ge=0)
    default: float | str | None = None

    def known_fields(self) -> tuple[str, ...]:
        return (*KEY_FIELDS[self.key], *self.values)

    @model_validator(mode="after")
    def _values_are_distinct(self) -> Self:
        if len(set(self.known_fields())) < len(self.known_fields()):
            raise ValueError("values lists a column twice, or lists a key column")
        if stray := set(self.categorical) - set(self.values):
            raise ValueError(f"categorical names {min(stray)!r}, which is not in values")
        return self
