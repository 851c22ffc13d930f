"""Turns cells into ids, numbers, durations and flags."""

from collections.abc import Callable

import numpy as np
import polars as pl

from odpipeline.sources.opening import UnreadableFileError
from odpipeline.warehouse.arrow import positions

_PADDING = " \t\r\n\0\u200b\u3000\ufeff"
_NO_NUMBER = ["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "\u2013", "\u2014", "?"]
_FLAGS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", ""], False),
}
_NO_ID = ["NULL", "Null", "null", "\\N"]
_SECONDS_IN = {"milliseconds": 1e-3, "seconds": 1, "minutes": 60, "hours": 3600}
_SPELLED_DURATIONS = (
    r"^(?:(?<d>\d+) days?,? |1899-12-3\d )?(?<h>\d+):(?<m>\d\d):(?<s>\d\d(?:\.\d+)?)$",
    r"^p?(?:(?<d>\d+) ?d)? ?t?(?:(?<h>\d+) ?h)? ?(?:(?<m>\d+) ?m(?:in\.?)?)? ?(?:(?<s>\d+(?:\.\d+)?) ?s(?:ec\.?)?)?$",
)


def by_distinct[T: (pl.Series, pl.DataFrame)](values: pl.Series, convert: Callable[[pl.Series], T]) -> T:
    """Converts each distinct value once, which is far quicker for a column that repeats a few."""
    if values.dtype.is_nested():
        raise UnreadableFileError(f"the {values.name} column holds lists or structures, not one value per row.")
    if values.dtype in (pl.Categorical, pl.Enum):
        return by_distinct(values.to_physical(), lambda codes: convert(codes.cat.to(values.dtype).cast(pl.String)))
    text = values.cast(pl.String) if values.dtype in (pl.Null, pl.Int128) else values
    encoded = text.to_arrow(compat_level=pl.CompatLevel.newest()).dictionary_encode(null_encoding="encode")
    return convert(pl.Series(values.name, encoded.dictionary))[positions(encoded.indices)]


def as_places(values: pl.Series) -> pl.Series:
    """The ids or names of sensors or stations, as an Enum. Null where the cell is empty or is a database's NULL."""

    def categories(distinct: pl.Series) -> pl.Series:
        ids = without_nulls_spelled_out(as_ids(distinct))
        return ids.cast(pl.Enum(ids.drop_nulls().unique().sort()))

    return by_distinct(values, categories)


def without_nulls_spelled_out(ids: pl.Series) -> pl.Series:
    return ids.set(spelled, None) if (spelled := ids.is_in(_NO_ID).fill_null(False)).any() else ids


def as_ids(values: pl.Series) -> pl.Series:
    """Ids are text, as written but for surrounding spaces. Only an empty cell is missing: "NA" is an id."""
    if values.dtype.is_float():
        values = values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    elif values.dtype == pl.Binary:
        values = values.bin.encode("hex")
    elif values.dtype.is_nested():
        raise UnreadableFileError(f"the {values.name} column holds lists or structures, not one id per row.")
    text = values.cast(pl.String)
    if not _is_visible_ascii(text):
        text = text.str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True).str.strip_chars(_PADDING)
    return text.set(empty, None) if (empty := text == "").any() else text


def _is_visible_ascii(text: pl.Series) -> bool:
    """Looks at the column's bytes in one piece, which takes a tenth of the time of a search in each row."""
    held = text.to_arrow(compat_level=pl.CompatLevel.oldest()).buffers()[-1]
    codes = np.frombuffer(held or b"", np.uint8)
    return bool(not len(codes) or ord("!") <= codes.min() <= codes.max() <= ord("~"))


def as_flags(values: pl.Series) -> pl.Series:
    """Null where the cell is neither a yes nor a no. An empty cell is a no, and any number but 0 is a yes."""

    def flags(distinct: pl.Series) -> pl.Series:
        text = as_ids(distinct).fill_null("").str.to_lowercase()
        words = text.replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)
        return words.fill_null(text.cast(pl.Float64, strict=False).fill_nan(0) != 0)

    return by_distinct(values, flags)


def as_seconds(values: pl.Series, unit: str, decimal: str | None) -> pl.Series:
    """Durations: a number of `unit`, or spelled like `0:14:30`, `14m 30s` or `PT14M30S`."""
    if values.dtype == pl.Duration:
        return values.dt.total_microseconds() / 1e6
    seconds = as_numbers(values, decimal) * _SECONDS_IN[unit]
    return seconds if seconds.count() == values.count() else seconds.fill_null(by_distinct(values, _spelled_seconds))


def _spelled_seconds(values: pl.Series) -> pl.Series:
    text = _as_text(values).str.strip_chars().str.to_lowercase()
    parts = [pl.col(name).cast(pl.Float64) * length for name, length in zip("dhms", (86_400, 3600, 60, 1), strict=True)]
    total = pl.when(pl.any_horizontal(pl.all().is_not_null())).then(pl.sum_horizontal(parts))
    clock, words = (
        text.str.extract_groups(form).struct.unnest().select(total).to_series() for form in _SPELLED_DURATIONS
    )
    return clock.fill_null(words)


def as_counts(values: pl.Series, decimal: str | None) -> pl.Series:
    """Numbers of trips, whole or weighted. Null where negative."""
    counts = as_numbers(values, decimal)
    return counts.set(negative, None) if (negative := (counts < 0).fill_null(False)).any() else counts


def is_kept(values: pl.Series, allowed: list[str]) -> pl.Series:
    """Whether each cell is one of these values. Letter case and a trailing `.0` do not matter."""

    def plain(cells: pl.Series) -> pl.Series:
        return as_ids(cells).fill_null("").str.to_lowercase().str.replace(r"^(\d+)\.0+$", "$1")

    return by_distinct(values, lambda distinct: plain(distinct).is_in(plain(pl.Series(allowed)).implode()))


def is_blank_number(values: pl.Series) -> pl.Series:
    return _as_text(values).str.strip_chars().str.to_lowercase().fill_null("").is_in(_NO_NUMBER)


def as_numbers(values: pl.Series, decimal: str | None = None, *, below_thousand: bool = False) -> pl.Series:
    """Finite numbers, or null. The column as a whole shows which mark is its decimal one."""
    numbers = (
        values.cast(pl.Float64, strict=False)
        if values.dtype.is_numeric()
        else _from_text(values, decimal, below_thousand)
    )
    return numbers if numbers.is_finite().all() else numbers.set(~numbers.is_finite().fill_null(True), None)


def _as_text(values: pl.Series) -> pl.Series:
    try:
        return values.cast(pl.String)
    except pl.exceptions.ComputeError:
        raise UnreadableFileError(f"the {values.name} column holds bytes or intervals. Save it as numbers.") from None


def _from_text(values: pl.Series, decimal: str | None, below_thousand: bool) -> pl.Series:
    if values.dtype.is_nested():
        raise UnreadableFileError(f"the {values.name} column holds lists or structures, not one number per row.")
    text = _as_text(values)
    plain = text.cast(pl.Float64, strict=False)
    if decimal is None and not below_thousand and _may_group_with_points(text, plain):
        raise _unclear_mark(values.name, "a point as in 1.234")
    if plain.null_count() == text.null_count() and decimal != ",":
        return plain
    return by_distinct(text, lambda distinct: _written_numbers(distinct, decimal, below_thousand))


def _may_group_with_points(text: pl.Series, plain: pl.Series) -> bool:
    """Whether whole numbers such as 850 stand beside ones such as 1.234, and no other kind settles what they mean."""
    if not (plain != plain.round()).any():
        return False
    fits = text.str.contains(r"^(\d{1,3}|[1-9]\d{0,2}\.\d{3}|\D*)$")
    return fits.all() and text.str.contains(r"^[1-9]\d{1,2}$").any()


def _written_numbers(text: pl.Series, decimal: str | None, below_thousand: bool) -> pl.Series:
    text = text.str.normalize("NFKC").str.replace_all(r"[\s'\u2019\u00b0]", "").str.replace("\u2212", "-")
    text = text.str.replace(r"^\((.+)\)$|^([^-]+)-$", "-${1}${2}")
    if not below_thousand:
        thousands = r"\." if (decimal or _decimal_mark(text)) == "," else ","
        grouped = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({thousands}\d{{3}})+([.,]\d+)?$").fill_null(False)
        text = text.str.replace_all(thousands, "").zip_with(grouped, text)
    return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _decimal_mark(text: pl.Series) -> str:
    numeric = text.filter(text.str.contains(r"^[-+]?[\d.,]+([eE][-+]?\d+)?$"))
    either_way = numeric.str.contains(r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$")
    clear = numeric.filter(~either_way)
    shows_point = clear.str.contains(r"^[^.]*\.[^.,]*$|,.*,").any()
    shows_comma = clear.str.contains(r"^[^,]*,[^.,]*$|\..*\.").any()
    unclear = numeric.filter(either_way)
    if shows_point == shows_comma and unclear.str.contains(",", literal=True).any():
        raise _unclear_mark(text.name, "a comma as in 1,234")
    return "," if shows_comma and not shows_point else "."


def _unclear_mark(column: str, mark: str) -> UnreadableFileError:
    return UnreadableFileError(
        f'in the {column} column, {mark} could mark decimals or thousands. Set decimal = "," or "." beside its path.'
    )
