"""Turns cells into ids, numbers and flags."""

import polars as pl

from odpipeline.sources.files import UnreadableFileError

_PADDING = " \t\r\n\0\u200b\u3000\ufeff"
_NO_NUMBER = ["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "\u2013", "\u2014", "?"]
_FLAGS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", ""], False),
}


def as_ids(values: pl.Series) -> pl.Series:
    """Ids are text, as written but for surrounding spaces. Only an empty cell is missing: "NA" is an id."""
    if values.dtype.is_float():
        values = values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    elif values.dtype == pl.Binary:
        values = values.bin.encode("hex")
    elif values.dtype.is_nested():
        raise UnreadableFileError(f"the {values.name} column holds lists or structures, not one id per row.")
    text = values.cast(pl.String)
    if text.str.contains("[^!-~]").any():
        text = text.str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True).str.strip_chars(_PADDING)
    return text.set(empty, None) if (empty := text == "").any() else text


def as_flags(values: pl.Series) -> pl.Series:
    """Null where the cell is neither a yes nor a no. An empty cell is a no."""
    text = as_ids(values).fill_null("").str.to_lowercase()
    return text.replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)


def is_kept(values: pl.Series, allowed: list[str]) -> pl.Series:
    """Whether each cell is one of these values. Letter case and a trailing `.0` do not matter."""

    def plain(cells: pl.Series) -> pl.Series:
        return as_ids(cells).fill_null("").str.to_lowercase().str.replace(r"^(\d+)\.0+$", "$1")

    return plain(values).is_in(plain(pl.Series(allowed)).implode())


def is_blank_number(values: pl.Series) -> pl.Series:
    return values.cast(pl.String).str.strip_chars().str.to_lowercase().fill_null("").is_in(_NO_NUMBER)


def as_numbers(values: pl.Series, decimal: str | None = None, *, below_thousand: bool = False) -> pl.Series:
    """Finite numbers, or null. The column as a whole shows which mark is its decimal one."""
    numbers = (
        values.cast(pl.Float64, strict=False)
        if values.dtype.is_numeric()
        else _from_text(values, decimal, below_thousand)
    )
    return numbers.set(~numbers.is_finite().fill_null(True), None)


def _from_text(values: pl.Series, decimal: str | None, below_thousand: bool) -> pl.Series:
    text = values.cast(pl.String)
    plain = text.cast(pl.Float64, strict=False)
    if plain.null_count() == text.null_count() and decimal != ",":
        return plain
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
        raise UnreadableFileError(
            f"in the {text.name} column, a comma as in 1,234 could mark decimals or thousands. "
            'Set decimal = "," or "." beside its path.'
        )
    return "," if shows_comma and not shows_point else "."
