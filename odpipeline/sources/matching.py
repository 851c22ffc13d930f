"""Locates the columns we need in a file's header, wherever the header is and however it is spelled."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from odpipeline.settings.inputs import AnyOf, FromPath, Part, TableFile
from odpipeline.sources.opening import UnreadableFileError

LINE = "_line"
FAULT = "_fault"
KEEP = "_keep "
"""Begins the name of a field that is read only because `keep` names its column."""
ROWS_SEARCHED = 50

NO_DEVICES = "A feed of counts alone cannot give transitions: they need an identifier that two sensors see in turn."

_TIME_FIELDS = ("time", "start", "end")


class OtherTableError(UnreadableFileError):
    """The table has a header, but none of the required columns."""


class Place(NamedTuple):
    """Where one part of a field is."""

    part: Part
    position: int | None
    """Counted from 0. None for a value from the file's path."""


type Layout = dict[str, list[Place]]


@dataclass(frozen=True)
class Wanted:
    """The fields to take from a file. An optional field is required once the user maps it."""

    file: TableFile
    required: Sequence[str]
    optional: Sequence[str] = ()
    spellings: Mapping[str, list[str]] = field(default_factory=dict)
    """Other names to try for a field that the user has not mapped."""
    stand_ins: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The fields that together can take the place of a required one."""

    @property
    def fields(self) -> list[str]:
        return [*self.required, *self.optional, *(KEEP + theirs for theirs in self.file.keep)]

    def is_mapped(self, name: str) -> bool:
        return name in self.file.columns or name.startswith(KEEP)

    def choices(self, name: str) -> list[list[Part]]:
        """The ways in which a file may hold a field, in order of preference. Only a time has several parts."""
        if name not in self.file.columns:
            return [[spelling] for spelling in (name.removeprefix(KEEP), *self.spellings.get(name, []))]
        theirs = self.file.columns[name]
        ways = theirs.any_of if isinstance(theirs, AnyOf) else [theirs]
        choices = [way if isinstance(way, list) else [way] for way in ways]
        return choices if name in _TIME_FIELDS else [[part] for parts in choices for part in parts]

    def match(self, header: Sequence[str]) -> Layout:
        """Every field that the header has."""
        layout = {}
        for name in self.fields:
            for parts in self.choices(name):
                places = [place for part in parts if (place := _place(header, part))]
                if len(places) == len(parts):
                    layout[name] = places
                    break
        return layout

    def lacking(self, found: Iterable[str]) -> list[str]:
        found = set(found)
        replaced = {name for name, others in self.stand_ins.items() if found.issuperset(others)}
        needed = set(self.required) - replaced
        return [name for name in self.fields if name not in found and (name in needed or self.is_mapped(name))]

    def locate(self, rows: Iterable[Sequence[str]]) -> tuple[int, Layout]:
        """The first of these rows that has every needed column, and where each field is in it."""
        misses = []
        for number, row in enumerate(rows):
            layout = self.match(row)
            if not (lacking := self.lacking(layout)):
                return number, layout
            named = any(isinstance(place.part, str) for places in layout.values() for place in places)
            misses.append(((len(lacking), not named, 0 if named else -sum(map(bool, row)), number), lacking, row))
        if not misses:
            raise UnreadableFileError("its first lines are not rows of a table.")
        raise self.missing_columns(*min(misses)[1:])

    def missing_columns(self, lacking: Sequence[str], header: Sequence[str]) -> UnreadableFileError:
        names = ", ".join(
            " or ".join(repr(" + ".join(map(str, parts))) for parts in self.choices(name)[: self._choices_shown(name)])
            for name in lacking
        )
        first = lacking[0]
        # Without a header the row is data, and may hold a device identifier.
        if not looks_like_header(header):
            advice = f"It seems to have no header row. Give positions in the settings: columns = {{ {first} = 1 }}."
            return UnreadableFileError(f"there is no column {names}. {advice}")
        if first.startswith(KEEP):
            advice = "Correct keep in the settings."
        elif self.is_mapped(first):
            advice = f'If files name it differently, give every name: {first} = {{ any_of = ["one", "another"] }}.'
        else:
            advice = f'Map it in the settings: columns = {{ {first} = "its name" }}.'
        counts = f" {NO_DEVICES}" if list(lacking) == ["device"] and "device" in self.required else ""
        columns = ", ".join(name for name in header[:40] if name)
        error = OtherTableError if set(self.required) <= set(lacking) else UnreadableFileError
        return error(f"there is no column {names}. Its columns are: {columns}. {advice}{counts}")

    def _choices_shown(self, name: str) -> int | None:
        return None if self.is_mapped(name) else 1


def is_header(row: Sequence[str], layout: Layout) -> bool:
    """Whether the row that was located names the columns. With columns by position, it may be the first of the data."""
    return looks_like_header(row) or any(isinstance(place.part, str) for places in layout.values() for place in places)


def looks_like_header(row: Sequence[str]) -> bool:
    return any(row) and not any(
        re.search(r"\d[:/.-]\d|\d{5}|([0-9a-fA-F]{2}[:-]){3}|^\s*\d+\s*$", cell) for cell in row
    )


def fields_of(layout: Layout, file_name: str, column: Callable[[int], pl.Expr]) -> list[pl.Expr]:
    """An expression for each field, given one for the column at each position."""

    def value(place: Place) -> pl.Expr:
        return from_path(place.part, file_name) if isinstance(place.part, FromPath) else column(place.position or 0)

    return [joined([value(place) for place in places]).alias(name) for name, places in layout.items()]


def joined(parts: Sequence[pl.Expr]) -> pl.Expr:
    """One field from its columns. A time in several becomes a structure of `date` and `clock`."""
    if len(parts) == 1:
        return parts[0]
    if len(parts) == 2:
        return pl.struct(date=parts[0], clock=parts[1])
    text = [part.cast(pl.String).str.strip_chars() for part in parts]
    date = pl.concat_str(text[:3], separator="-")
    return pl.struct(date=date, clock=pl.concat_str(text[3:], separator=":")) if text[3:] else date


def from_path(part: FromPath, file_name: str) -> pl.Expr:
    pattern = re.escape(part.from_path).replace(r"\*\*", ".*").replace(r"\*", "[^/]*").replace(r"\{\}", "([^/]+?)")
    # Of the ends of the path that match, the shortest is meant.
    if not (found := re.fullmatch(f"(?:.*/)?{pattern}", file_name)):
        raise UnreadableFileError(f"its path does not end like from_path = {part.from_path!r}.")
    return pl.repeat(found[1], pl.len())


@lru_cache(maxsize=4096)
def _normalised(name: str) -> str:
    return re.sub(r"[\s_\-\u200b\ufeff]+", "", unicodedata.normalize("NFKC", name)).casefold()


def _place(header: Sequence[str], part: Part) -> Place | None:
    if isinstance(part, FromPath):
        return Place(part, None)
    if isinstance(part, int):
        return Place(part, part - 1) if part <= len(header) else None
    exact = [position for position, name in enumerate(header) if name.strip() == part]
    alike = exact or [position for position, name in enumerate(header) if _normalised(name) == _normalised(part)]
    if len(alike) > 1:
        raise UnreadableFileError(f"two columns are both called {part!r}. Rename one, or give its position.")
    return Place(part, alike[0]) if alike else None
