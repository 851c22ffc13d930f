"""Matches the columns we need against a file's header, wherever the header is and however it is spelled."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from odpipeline.settings.inputs import TableFile
from odpipeline.sources.files import UnreadableFileError

LINE = "_line"
FAULT = "_fault"
ROWS_SEARCHED = 50

NO_DEVICES = "A feed of counts alone cannot give transitions: they need an identifier that two sensors see in turn."


def normalised(name: str) -> str:
    return re.sub(r"[\s_\-\u200b\ufeff]+", "", unicodedata.normalize("NFKC", name)).casefold()


@dataclass(frozen=True)
class Wanted:
    """The fields to take from a file. An optional field is required once the user maps it."""

    file: TableFile
    required: Sequence[str]
    optional: Sequence[str] = ()
    spellings: Mapping[str, list[str]] = field(default_factory=dict)
    stand_ins: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def fields(self) -> list[str]:
        return [*self.required, *self.optional]

    def parts(self, name: str) -> list[str]:
        theirs = self.file.columns.get(name, name)
        return [str(part) for part in (theirs if isinstance(theirs, list) else [theirs])]

    def match(self, header: Sequence[str]) -> dict[str, list[int]]:
        """The positions of every field that the header has."""
        found = {}
        for name in self.fields:
            others = [] if name in self.file.columns else self.spellings.get(name, [])
            positions = [_position(header, [part, *others]) for part in self.parts(name)]
            if None not in positions:
                found[name] = [position for position in positions if position is not None]
        return found

    def lacking(self, found: Mapping[str, object]) -> list[str]:
        replaced = {name for name, others in self.stand_ins.items() if all(other in found for other in others)}
        needed = {*self.required} - replaced | {*self.file.columns}
        return [name for name in self.fields if name in needed and name not in found]

    def locate(self, rows: Sequence[Sequence[str]]) -> tuple[int, dict[str, list[int]]]:
        """The first of these rows that names every needed column, and where each field is in it."""
        matches = [self.match(row) for row in rows]
        best = min(
            range(len(rows)),
            key=lambda row: (len(self.lacking(matches[row])), 0 if matches[row] else -sum(map(bool, rows[row]))),
        )
        if lacking := self.lacking(matches[best]):
            raise self.missing_columns(lacking, rows[best])
        return best, matches[best]

    def missing_columns(self, lacking: Sequence[str], header: Sequence[str]) -> UnreadableFileError:
        names = ", ".join(repr(" + ".join(self.parts(name))) for name in lacking)
        # Without a header the row is data, and may hold a device identifier.
        has = (
            f"Its columns are: {', '.join(name for name in header[:40] if name)}."
            if looks_like_header(header)
            else "It seems to have no header row."
        )
        counts = f" {NO_DEVICES}" if list(lacking) == ["device"] else ""
        return UnreadableFileError(
            f"there is no column {names}. {has} "
            f'Map it in the settings: columns = {{ {lacking[0]} = "its name" }}.{counts}'
        )


def looks_like_header(row: Sequence[str]) -> bool:
    return any(row) and not any(
        re.search(r"\d[:/.-]\d|\d{5}|([0-9a-fA-F]{2}[:-]){3}|^\s*\d+\s*$", cell) for cell in row
    )


def _position(header: Sequence[str], spellings: Sequence[str]) -> int | None:
    for spelling in spellings:
        exact = [position for position, name in enumerate(header) if name.strip() == spelling]
        alike = exact or [position for position, name in enumerate(header) if normalised(name) == normalised(spelling)]
        if len(alike) > 1:
            raise UnreadableFileError(f"two columns are both called {spelling!r}. Rename one.")
        if alike:
            return alike[0]
    return None


def joined(parts: Sequence[pl.Expr]) -> pl.Expr:
    """One value from several columns: a date and a time, or year, month, day and the parts of a time."""
    if len(parts) == 1:
        return parts[0]
    text = [part.cast(pl.String).str.strip_chars() for part in parts]
    date_parts = 1 if len(parts) == 2 else 3
    # A spreadsheet's date cell carries a midnight, and its time cell a date.
    date = (
        pl.concat_str(text[:date_parts], separator="-")
        .str.strip_suffix(" 00:00:00")
        .str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3")
    )
    if len(parts) == date_parts:
        return date
    clock = pl.concat_str(text[date_parts:], separator=":").str.replace(r"^1899-12-3\d ", "")
    return pl.concat_str(date, clock.str.replace(r"^(\d\d?)$", "${1}:00"), separator=" ")
