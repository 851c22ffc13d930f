"""Settings that say where the user's tables are and how to read them."""

import codecs
from typing import Annotated, Any, ClassVar, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    TypeAdapter,
    ValidationError,
    model_validator,
)

DateOrder = Literal["day-first", "month-first"]
Preset = Literal["fiware", "things-stack", "chirpstack", "smart-spot"]

DETECTION_FIELDS = ("device", "sensor", "time")
TRIP_FIELDS = ("origin", "destination", "start", "end")
COUNT_FIELDS = ("origin", "destination", "time", "count")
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


class FromPath(Section):
    """A value taken from the file's path. In the pattern, `{}` is the value and `*` is any text within one name."""

    from_path: str = Field(pattern=r"^[^{}]*\{\}[^{}]*$", description="How the path ends, such as `{}/*.csv`.")


type Part = Annotated[str, Field(min_length=1)] | Annotated[int, Field(strict=True, gt=0)] | FromPath
type Parts = Part | Annotated[list[Part], Field(min_length=1)]


class AnyOf(Section):
    """The ways in which different files name one column. The first that a file has is used."""

    any_of: list[Parts] = Field(min_length=1, description="The names or positions to try, in order.")


_COLUMN: TypeAdapter[Parts | AnyOf] = TypeAdapter(Parts | AnyOf)


def _is_a_column(written: Any) -> Any:
    try:
        return _COLUMN.validate_python(written)
    except ValidationError:
        raise ValueError(
            'write a name, a position counted from 1, a list of the parts of a time, { any_of = ["a", "b"] } '
            'or { from_path = "{}/*.csv" }'
        ) from None


def _as_texts(written: Any) -> list[str]:
    values = written if isinstance(written, list) else [written]
    if not values or not all(isinstance(value, str | int | float) for value in values):
        raise ValueError('write a list of values, such as ["valid"]')
    return [str(value) for value in values]


def _is_a_time_format(pattern: str) -> str:
    if not any(code in pattern for code in ("%Y", "%y", "%F", "%D")):
        raise ValueError(f'{pattern!r} has no year. Write a pattern such as "%y-%m-%d %H:%M"')
    return pattern


Column = Annotated[Parts | AnyOf, BeforeValidator(_is_a_column)]
Values = Annotated[list[str], BeforeValidator(_as_texts)]


class TableFile(Section):
    """Where a table is, and how to read it."""

    FIELDS: ClassVar[tuple[str, ...]] = ()

    path: str = Field(min_length=1, description="A file, a folder, a pattern or a URL such as `s3://bucket/raw`.")
    columns: dict[str, Column] = Field(
        {},
        description="Ours = theirs, where they differ: a name, a position from 1, a list of the parts of a time, "
        "`{ any_of = [...] }` or `{ from_path = ... }`.",
    )
    keep: dict[str, Values] = Field(
        {}, description="Their column = the values to keep; other rows are left out and counted."
    )
    encoding: Annotated[str, AfterValidator(_known_encoding)] = Field(
        "utf-8", description="The encoding of text files, such as `cp1252` or `utf-16`."
    )
    date_order: DateOrder | None = Field(
        None, description="Which number is the day in `01/02/2025`, where neither the data nor the file's name says."
    )
    time_format: Annotated[str, AfterValidator(_is_a_time_format)] | None = Field(
        None, description="A strftime pattern, such as `%y-%m-%d %H:%M`, for times that are not read without one."
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark, where a whole column could be read either way, like `1,234`."
    )
    timezone: Zone | None = Field(None, description="The zone of times that have no offset, if not the workspace's.")
    sheet: str | None = Field(None, description="The sheet of a workbook, where several have the columns.")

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


class Events(Section):
    """The values of a smart card's `event` column. Letter case does not matter."""

    entry: Values = Field(["in", "entry", "enter"], description="The values that begin a journey.")
    exit: Values = Field(["out", "exit"], description="The values that end a journey.")

    @model_validator(mode="after")
    def _values_differ(self) -> Self:
        if both := {value.lower() for value in self.entry} & {value.lower() for value in self.exit}:
            raise ValueError(f"{min(both)!r} is both an entry and an exit")
        return self


class Source(TableFile):
    """The raw files."""

    kind: Literal["detections", "trips", "counts"] = Field(
        "detections", description="What a row is: a device seen at a sensor, one trip, or a number of trips."
    )
    preset: Preset | None = Field(None, description="The sensor platform whose JSON messages the files hold.")
    events: Events | None = Field(
        None, description="Reads detections as smart-card taps: only an entry followed by an exit is a journey."
    )
    duration_unit: Literal["milliseconds", "seconds", "minutes", "hours"] = Field(
        "seconds", description="What a number in the `duration` column counts."
    )

    @property
    def has_events(self) -> bool:
        return self.events is not None or "event" in self.columns

    def known_fields(self) -> tuple[str, ...]:
        match self.kind:
            case "trips":
                return (*TRIP_FIELDS, "duration", "device", *TRIP_COORDINATES, *TRIP_NAMES)
            case "counts":
                return COUNT_FIELDS + TRIP_COORDINATES + TRIP_NAMES
            case _:
                return (*DETECTION_FIELDS, "randomised", "event")

    @model_validator(mode="after")
    def _settings_suit_the_kind(self) -> Self:
        if self.kind != "detections" and (self.preset or self.events):
            what = "a preset reads" if self.preset else "events reads"
            raise ValueError(f'{what} detections, so it needs kind = "detections"')
        return self


class SensorFile(TableFile):
    """The table of sensors or stations."""

    FIELDS = ("sensor", "lat", "lon", "name")


class Routes(TableFile):
    """Route distances, from a table of pairs (`path`) or a street network (`network`)."""

    FIELDS = ("origin", "destination", "distance_m")

    path: str = Field("", description="A table of `origin`, `destination` and `distance_m`.")
    network: str = Field("", description="An OpenStreetMap extract to find routes on, in place of `path`.")
    mode: Literal["walking", "cycling", "driving"] = Field("walking", description="Who the streets must be open to.")
    max_snap_m: PositiveFloat = Field(250, description="How far a sensor may be from the nearest street, in metres.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.path) == bool(self.network):
            raise ValueError("give either path (a table of pairs) or network (an OpenStreetMap extract)")
        return self


class VariableFile(TableFile):
    """A table of the user's own that explains trips, such as the weather."""

    key: Literal["time", "origin", "destination", "sensor", "pair", "cell"] = Field(
        description="What a row of the table describes."
    )
    values: list[str] = Field(min_length=1, description="The columns that hold the variable.")
    categorical: list[str] = Field([], description="The values that are categories though they look like numbers.")
    tolerance_minutes: float | None = Field(
        None, ge=0, description="How far in time a row may be from the slot that takes its value."
    )
    default: float | str | None = Field(None, description="The value where the table has no row.")

    def known_fields(self) -> tuple[str, ...]:
        return (*KEY_FIELDS[self.key], *self.values)

    @model_validator(mode="after")
    def _values_are_distinct(self) -> Self:
        if len(set(self.known_fields())) < len(self.known_fields()):
            raise ValueError("values lists a column twice, or lists a key column")
        if stray := set(self.categorical) - set(self.values):
            raise ValueError(f"categorical names {min(stray)!r}, which is not in values")
        return self
