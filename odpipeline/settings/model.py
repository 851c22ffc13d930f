"""The whole of odpipeline.toml, and the checks that span its sections."""

import difflib
import re
from collections.abc import Iterable
from typing import Any, Self

from pydantic import Field, field_validator, model_validator
from pydantic_core import to_jsonable_python

from odpipeline.settings import inputs, method, movement, operation, patterns
from odpipeline.settings.evidence import Evidence, Studies
from odpipeline.spacetime.calendar import Region, region_of
from odpipeline.spacetime.months import MONTH_PATTERN, Month


def nearest(name: str, known: Iterable[str]) -> str:
    return difflib.get_close_matches(name, list(known), n=1, cutoff=0)[0]


class Settings(inputs.Section):
    title: str = Field("", description="The name of the city or network, shown at the top of reports.")
    timezone: inputs.Zone = Field(description="The zone of local days and months, and of times without an offset.")
    first_month: str = Field(description="The first month to run, such as `2025-05`.")
    last_month: str | None = Field(None, description="The last month to run, for a closed data set.")
    engine: method.Engine = Field(
        "compiled", description="`reference` clusters with stock `hdbscan` and scikit-learn, which is far slower."
    )
    source: inputs.Source
    sensors: inputs.SensorFile | None = None
    stations: movement.Stations = movement.Stations()
    zones: movement.Zoning | None = None
    routes: inputs.Routes | None = None
    variables: dict[str, inputs.VariableFile] = {}
    transitions: movement.Transitions = movement.Transitions()
    tensor: patterns.Tensor = patterns.Tensor()
    usual_days: patterns.UsualDays = patterns.UsualDays()
    discovery: method.Discovery = method.Discovery()
    characterisation: method.Characterisation = method.Characterisation()
    enrichment: method.Enrichment = method.Enrichment()
    evidence: Evidence = Evidence()
    studies: Studies = Studies()
    calendar: patterns.Calendar = patterns.Calendar()
    compute: operation.Compute = operation.Compute()
    privacy: operation.Privacy = operation.Privacy()
    schedule: operation.Schedule = operation.Schedule()
    collect: operation.Collect | None = None

    @property
    def max_minutes(self) -> float:
        whole_journeys = self.source.kind != "detections" or self.source.has_events
        return self.transitions.max_minutes or (180 if whole_journeys else 60)

    @property
    def minutes_past_month_end(self) -> float:
        """How far detections are kept past a month. Its floor lets max_minutes change without rereading them."""
        return max(self.max_minutes, 120)

    @property
    def region(self) -> Region:
        """Whose weekends and holidays apply."""
        return region_of(self.timezone, self.calendar.country, self.calendar.subdivision)

    def month(self, key: str) -> Month:
        return Month(key, self.timezone)

    def values(self, keys: Iterable[str]) -> dict[str, Any]:
        """The settings under these dotted keys, flattened to JSON values: what a step records of them."""
        flat: dict[str, Any] = {}
        for key in keys:
            value: Any = self
            for part in key.split("."):
                value = value.get(part) if isinstance(value, dict) else getattr(value, part)
            if isinstance(value, inputs.Section):
                flat |= {f"{key}.{name}": item for name, item in value.model_dump(mode="json").items()}
            else:
                flat[key] = to_jsonable_python(value)
        return flat

    @field_validator("first_month", "last_month")
    @classmethod
    def _is_a_month(cls, key: str) -> str:
        if not re.fullmatch(MONTH_PATTERN, key):
            raise ValueError(f'{key!r} is not a month such as "2025-05"')
        return key

    @model_validator(mode="after")
    def _months_are_in_order(self) -> Self:
        if self.last_month and self.last_month < self.first_month:
            raise ValueError(f"last_month, {self.last_month}, is before first_month, {self.first_month}")
        return self

    @model_validator(mode="after")
    def _names_resolve(self) -> Self:
        for name in self.variables:
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,59}", name):
                raise ValueError(f"variables.{name}: the name becomes an asset's, so use ASCII letters, digits and _")
            if name.lower() in (*method.BUILT_IN_CANDIDATES, "baseline"):
                raise ValueError(f"variables.{name}: that name is built in; choose another")
        known = [*method.BUILT_IN_CANDIDATES, *self.variables]
        for name in self.enrichment.candidates:
            if name not in known:
                raise ValueError(
                    f"enrichment.candidates: {name!r} is neither built in nor a [variables.{name}] section; "
                    f"the nearest is {nearest(name, known)!r}"
                )
        if isinstance(self.tensor.structure, list) and (unknown := set(self.tensor.structure) - set(self.variables)):
            raise ValueError(f"tensor.structure: there is no [variables.{min(unknown)}] section")
        return self
