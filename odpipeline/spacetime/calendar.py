"""Working days and rest days. This is the only place that knows weekends and public holidays."""

from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

import polars as pl

from odpipeline.feedback.errors import PipelineError
from odpipeline.spacetime.zone_cities import zone_city

DAY_KINDS = ("working", "rest")


class Region(NamedTuple):
    """Whose calendar applies. Without a country, the weekend is Saturday and Sunday and there are no holidays."""

    country: str | None = None
    subdivision: str | None = None

    def __str__(self) -> str:
        return "-".join(filter(None, self))


def region_of(zone: str, country: str | None = None, subdivision: str | None = None) -> Region:
    """The country defaults to the time zone's, if its holidays are known."""
    import holidays

    if not country and (city := zone_city(zone)) and hasattr(holidays, city.country):
        country = city.country
    return Region(country and country.upper(), subdivision)


def calendar_days(days: Iterable[date], region: Region) -> pl.DataFrame:
    """For each day: `day`, `weekend`, `holiday` (its name, or null) and `kind` (working or rest)."""
    import holidays

    known = holidays.HolidayBase()
    if region.country:
        try:
            known = holidays.country_holidays(region.country, subdiv=region.subdivision, language="en_US")
        except NotImplementedError as error:
            raise PipelineError(f"[calendar]: the holidays package does not know that place ({error}).") from None
    # Some countries work a Saturday to make up for a bridge day, and some list every Sunday as a holiday.
    rows = [
        (day, known.is_weekend(day), name if (name := known.get(day)) != "Sunday" else None, known.is_working_day(day))
        for day in days
    ]
    schema = {"day": pl.Date, "weekend": pl.Boolean, "holiday": pl.String, "works": pl.Boolean}
    kind = pl.when("works").then(pl.lit("working")).otherwise(pl.lit("rest"))
    return pl.DataFrame(rows, schema=schema, orient="row").with_columns(kind=kind).drop("works")
