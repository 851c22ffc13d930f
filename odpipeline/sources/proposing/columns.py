"""Guesses the kind of a sample's rows and which column is which, and notes each guess that it doubts."""

import re
from dataclasses import dataclass, field, replace
from itertools import combinations, pairwise
from typing import Any

import polars as pl

from odpipeline.settings import inputs
from odpipeline.sources import dates
from odpipeline.sources.matching import NO_DEVICES
from odpipeline.sources.opening import Opened, UnreadableFileError
from odpipeline.sources.parsing import looks_like_address, source_fields
from odpipeline.sources.proposing.sample import Column, preset_of, sample_of
from odpipeline.sources.times import TimeReader

_ENDS = {
    "origin": "orig* start* from depart* pickup pu begin entry boarding checkout o",
    "destination": "dest* end ended endstation* to return* arriv* dropoff do stop stoptime exit alighting d",
}
LAT, LON = "lat latitud* y 緯度 纬度 위도", "lon lng long longitud* x 経度 經度 经度 경도"
_PLACE = "station* stop dock zone location area kiosk gate tract"
_NO_PLACE = "description desc city country time date distance type"
_ID = "id *stationid code number no"
_DURATION = "*duration* seconds secs sec minutes mins elapsed traveltime travel"
_COUNT = "count* total* trips riders ridership passengers pax people journeys viajes flow volume occupancy weight n"
_TOTALS = f"{_COUNT} *count wifi ble bluetooth"
_SENSOR = "sensor* station camera reader scanner site location ap gateway node gate stop"
_TRAVELLER = "mac hash* plate address card* client anonymi* visitor* tag"
_DEVICE = f"{_TRAVELLER} device* user* identifier"
_TAPS = {
    "entry": {"in", "entry", "enter", "on", "tapin", "tapon", "checkin", "board", "boarding", "entrada"},
    "exit": {"out", "exit", "off", "tapout", "tapoff", "checkout", "alight", "alighting", "salida"},
}
_HOUR = r"^([01]?\d|2[0-3])$"
_FROM_VALUES = "guessed from its values alone"


@dataclass
class Proposal:
    kind: str = "detections"
    columns: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    """The other keys of `[source]`."""
    doubts: dict[str, str] = field(default_factory=dict)
    """Why a guess is doubted or is missing, by the name of its field or setting."""
    may_show_sensors: bool = True
    """False if the column taken for sensors could hold devices."""

    @property
    def not_found(self) -> list[str]:
        source = inputs.Source.model_validate({"path": "any", "kind": self.kind})
        return [] if "preset" in self.settings else source_fields(source).lacking(self.columns)


def propose(table: Opened, encoding: str) -> Proposal:
    if preset := preset_of(table, encoding):
        return Proposal(settings={"preset": preset})
    guess = _Guess(sample_of(table, encoding))
    guess.year_first(table.name)
    guess.unnamed_hour()
    guess.keep()
    if guess.ends():
        guess.journeys()
    else:
        guess.detections()
    proposal = guess.proposal
    for name in proposal.not_found:
        proposal.doubts.setdefault(name, "not found; name it under [source.columns]")
    return proposal


class _Guess:
    """Gives each field a column, which is then no longer `left`."""

    def __init__(self, sample: list[Column]) -> None:
        self.left, self.proposal = list(sample), Proposal()
        self.taken: dict[str, Column] = {}
        self.has_unnamed_hour = False

    def holding(self, *kinds: str) -> list[Column]:
        return [column for column in self.left if column.holds in kinds]

    def named(self, words: str, *kinds: str) -> list[Column]:
        return [column for column in self.holding(*kinds or ("numbers", "text")) if column.says(words)]

    def take(self, name: str, *parts: Column, doubt: str | None = None) -> None:
        self.proposal.columns[name] = [part.name for part in parts] if parts[1:] else parts[0].name
        self.taken[name] = parts[0]
        self.left = [column for column in self.left if column not in parts]
        if doubt:
            self.proposal.doubts[name] = doubt

    def take_first(self, name: str, candidates: list[Column], doubt: str | None = None) -> None:
        if candidates:
            self.take(name, candidates[0], doubt=doubt)

    def year_first(self, file_name: str) -> None:
        """Proposes a `time_format` for dates like 25-05-13 that make no sense with the year last."""
        for column in self.holding("times", "dates")[:1]:
            (reader := TimeReader("UTC", name=file_name)).read(column.values)
            written = re.fullmatch(r"\d\d(\W)\d\d\1\d\d(?:(.)\d\d?:\d\d(:\d\d)?)?", column.values.drop_nulls()[0])
            if not written:
                return
            clock = f"{written[2]}%H:%M{':%S' if written[3] else ''}" if written[2] else ""
            pattern = f"%y{written[1]}%m{written[1]}%d{clock}"
            try:
                if dates.settle_order(reader.written, file_name).month_if_year_first:
                    self.proposal.doubts["time_format"] = f'if the year comes first in the dates, set it to "{pattern}"'
            except UnreadableFileError as error:
                if dates.YEAR_FIRST_ADVICE in str(error):
                    self.proposal.settings["time_format"] = pattern
                    self.proposal.doubts["time_format"] = "the year seems to come first in the dates"

    def unnamed_hour(self) -> None:
        """Without a header, a number below 24 that follows the only date is taken for its hour."""
        for day, hour in pairwise(self.left if not self.holding("times", "clock times") else []):
            if isinstance(hour.name, int) and day.holds == "dates" and hour.values.str.contains(_HOUR).all():
                self.left[self.left.index(hour)] = replace(hour, holds="clock times")
                self.proposal.doubts["time"], self.has_unnamed_hour = f"the hour is {_FROM_VALUES}", True
                return

    def keep(self) -> None:
        for column in self.named("*valid* status state", "text"):
            values = column.values.drop_nulls().unique().sort()
            good = values.filter(values.str.contains(r"(?i)^(valid|ok|completed?|finished|success(ful)?)$"))
            if 0 < len(good) < len(values) <= 8 and isinstance(column.name, str):
                self.proposal.settings["keep"] = {column.name: good.to_list()}
                self.proposal.doubts["keep"] = f"rows with any other {column.name} are left out"
                self.left.remove(column)
                return

    def ends(self) -> bool:
        """Whether the rows have two ends: ids, names or coordinates."""
        before = list(self.left)
        self._coordinates()
        for end in _ENDS:
            about = [column for column in self._about(end, "numbers", "text") if not column.says(_NO_PLACE)]
            about.sort(
                key=lambda column: (not column.says(_ID), column.says("name *stationname"), not column.says(_PLACE))
            )
            self.take_first(end, about)
            self.take_first(f"{end}_name", [column for column in about[1:] if column.says("name *stationname")])
        has_two_times = len(self.holding("times")) > 1 or len(self.holding("clock times")) > 1
        may_be_journeys = has_two_times or self.named(f"{_COUNT} {_DURATION}", "numbers") or self.has_unnamed_hour
        if not self.taken.keys() & _ENDS.keys() and may_be_journeys:
            for end, column in zip(_ENDS, self._twins(), strict=False):
                self.take(end, column, doubt=f"{_FROM_VALUES}; the ends may be the other way round")
        if all(end in self.taken or f"{end}_lat" in self.taken for end in _ENDS):
            return True
        self.left, self.taken = before, {}
        self.proposal.columns.clear()
        return False

    def _about(self, end: str, *kinds: str) -> list[Column]:
        """`stop` is an end only where no other word says which, as it is not in `from_stop`."""
        return [
            column for column in self.named(_ENDS[end], *kinds) if end == "origin" or not column.says(_ENDS["origin"])
        ]

    def _coordinates(self) -> None:
        lats, lons = self.named(LAT, "numbers"), self.named(LON, "numbers")
        if len(lats) < 2 or len(lons) < 2:
            return
        for position, end in enumerate(_ENDS):
            for axis, columns in (("lat", lats), ("lon", lons)):
                named = [column for column in self._about(end, "numbers") if column in columns]
                doubt = None if named else "its name does not say which end it is"
                self.take_first(f"{end}_{axis}", named or [columns[position]], doubt)

    def _twins(self) -> tuple[Column, ...]:
        """Two columns that draw on the same values, but seldom agree within a row."""

        def overlap(pair: tuple[Column, Column]) -> float:
            first, second = (set(column.values.drop_nulls()) for column in pair)
            is_same = 2 * (pair[0].values == pair[1].values).sum() > len(pair[0].values)
            return 0 if is_same or len(first) < 3 else len(first & second) / len(first | second)

        places = [column for column in self.holding("numbers", "text") if not column.says(f"{_TOTALS} {_DURATION}")]
        best = max(combinations(places, 2), key=overlap, default=None)
        return best if best and overlap(best) >= 0.5 else ()

    def _moments(self) -> list[tuple[Column, ...]]:
        """Each time that a row gives, as its column or its parts."""
        days: list[tuple[Column, ...]] = [(column,) for column in self.holding("dates")]
        parts = [self.named(words, "numbers", "dates") for words in ("year yr", "month mon", "day")]
        if not days and all(parts):
            days = [tuple(found[0] for found in parts)]
        clocks = [column for column in self.holding("clock times") if not column.says(_DURATION)]
        times: list[tuple[Column, ...]] = [(column,) for column in self.holding("times")]
        if times or not (days and clocks):
            return times or days
        return [(*days[min(at, len(days) - 1)], clock) for at, clock in enumerate(clocks)]

    def journeys(self) -> None:
        moments = self._moments()
        durations = self.named(_DURATION, "numbers", "text", "clock times")
        counts = self.named(_COUNT, "numbers")
        if len(moments) < 2 and not durations and (numbers := counts or self.holding("numbers")):
            self.proposal.kind = "counts"
            if moments:
                is_daily = moments[0][-1].holds == "dates"
                self.take("time", *moments[0], doubt="no hour was found, and a day is too coarse" if is_daily else None)
            doubt = _FROM_VALUES if not counts else "another column could be the count" if counts[1:] else None
            self.take_first("count", [column for column in numbers if column in self.left], doubt)
            return
        self.proposal.kind = "trips"
        if len(moments) > 2:
            named = [[one for one in moments if one[-1].says(words)] for words in _ENDS.values()]
            moments = [named[0][0], named[1][0]] if all(named) and named[0][0] != named[1][0] else moments[:2]
        if len(moments) == 2 and len(moments[0]) == 1:
            first, second = (one[0].instants for one in moments)
            moments = moments[::-1] if (first > second).sum() > (first < second).sum() else moments
        for name, parts in zip(("start", "end"), moments, strict=False):
            self.take(name, *parts)
        if durations:
            self._duration(durations[0])
        people = [
            column
            for column in self.named(f"{_TRAVELLER} device") + self.named("user* rider* customer*")
            if not column.says("type category age gender") and column.values.n_unique() > 2
        ]
        self.take_first("device", people, "taken for who travelled, so that the privacy threshold counts people")

    def _duration(self, column: Column) -> None:
        """Beside an end, a duration is used only where the clock is coarse."""
        units = {"milliseconds": "ms millis*", "minutes": "min mins minutes", "hours": "hours hrs", "seconds": "s sec*"}
        unit = next((unit for unit, words in units.items() if column.says(words)), None)
        if "end" in self.taken:
            start, end = self.taken["start"].instants, self.taken["end"].instants
            if start.dt.second().max() != 0 or column.holds != "numbers" or not end.count():
                return
            ratio = pl.select((end - start).dt.total_seconds().median() / pl.lit(column.numbers).median()).item() or 1
            unit = unit or ("minutes" if ratio > 8 else "milliseconds" if ratio < 0.03 else "seconds")
        is_unsure = unit is None and column.holds == "numbers"
        self.take("duration", column, doubt="taken for seconds; if it is not, set duration_unit" if is_unsure else None)
        if unit not in (None, "seconds"):
            self.proposal.settings["duration_unit"] = unit

    def detections(self) -> None:
        if moments := self._moments():
            self.take("time", *moments[0], doubt="another column holds times too" if moments[1:] else None)
        self.take_first("randomised", self.named("random*"))
        self._taps()
        totals = [column for column in self.named(_TOTALS, "numbers") if not column.says(f"{_ID} {_TRAVELLER}")]
        self.left = [column for column in self.left if column not in totals and not column.says("rssi snr signal type")]
        sensors = [column for column in self.named(_SENSOR) if not column.says(f"{LAT} {LON}")]
        sensors.sort(key=lambda column: (column.says(_TRAVELLER), not column.says(_ID)))
        self.take_first("sensor", sensors)
        # Beside totals, a "device" is the counter itself.
        devices = self.named(_TRAVELLER) or ([] if totals else self.named(_DEVICE))
        devices = [column for column in devices if not _is_a_total(column) or column.says("device*")]
        devices.sort(key=lambda column: -column.values.n_unique())
        self.take_first("device", devices, "another column could identify who was seen" if devices[1:] else None)
        if totals and "sensor" not in self.taken:
            self.take_first("sensor", self.named(_DEVICE))
        self._by_values(may_have_devices=not totals)
        sensor, device = self.taken.get("sensor"), self.taken.get("device")
        if device is None:
            self.proposal.doubts["device"] = f"no column seems to identify devices. {NO_DEVICES.removesuffix('.')}"
        elif sensor and sensor.values.n_unique() > max(device.values.n_unique(), 20):
            self.proposal.doubts["sensor"] = "it has more values than the device column; they may be swapped"
        if sensor:
            is_address = looks_like_address(sensor.values).any()
            self.proposal.may_show_sensors = not (is_address or device is None or "sensor" in self.proposal.doubts)

    def _taps(self) -> None:
        for column in self.holding("text"):
            words = {word: re.sub(r"[\W_]", "", word.lower()) for word in column.values.drop_nulls().unique().sort()}
            events = {name: [word for word in words if words[word] in known] for name, known in _TAPS.items()}
            if all(events.values()) and len(words) <= 8:
                self.take("event", column, doubt="taken for smart-card taps: only an entry then an exit is a journey")
                self.proposal.settings["events"] = events
                return

    def _by_values(self, *, may_have_devices: bool) -> None:
        """Where names say nothing and no other column is left, devices outnumber sensors."""
        fields = [name for name in ("sensor", "device") if name not in self.taken]
        columns = sorted(self.holding("numbers", "text"), key=lambda column: column.values.n_unique())
        if len(columns) == len(fields):
            for name, column in zip(fields, columns, strict=True):
                if name == "sensor" or (may_have_devices and not _is_a_total(column)):
                    self.take(name, column, doubt=_FROM_VALUES)


def _is_a_total(column: Column) -> bool:
    """Identifiers are seldom numbers as small as a count of people."""
    return column.holds == "numbers" and bool((column.numbers.abs() < 1000).all())
