"""Takes Arrow's rows into polars with ids as enums, so that a long name is handled once and not in every row."""

from collections.abc import Sequence

import polars as pl
import pyarrow as pa

TEXT = (pa.string(), pa.large_string(), pa.string_view())


def as_frame(batches: Sequence[pa.RecordBatch], ids: pl.Enum | None = None) -> pl.DataFrame:
    """The batches as one piece. Dictionaries of text become enums: `ids`, or else one of their own values."""
    return pl.DataFrame({name: _as_series([batch[name] for batch in batches], ids) for name in batches[0].schema.names})


def _as_series(parts: list[pa.Array], ids: pl.Enum | None) -> pl.Series:
    if not (pa.types.is_dictionary(parts[0].type) and parts[0].type.value_type in TEXT):
        return pl.Series(parts[0] if len(parts) == 1 else pa.concat_arrays(parts))
    words = [pl.Series(part.dictionary, dtype=pl.String) for part in parts]
    ids = ids or pl.Enum(pl.concat(words).drop_nulls().unique(maintain_order=True))
    return pl.concat([own.cast(ids)[positions(part.indices)] for own, part in zip(words, parts, strict=True)]).rechunk()


def positions(indices: pa.Array) -> pl.Series:
    """Unsigned, or polars would look for negative ones."""
    return pl.Series(indices.view(pa.type_for_alias(f"uint{indices.type.bit_width}")))
