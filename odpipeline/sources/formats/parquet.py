"""Reads Parquet."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from odpipeline.settings.inputs import TRIP_NAMES
from odpipeline.sources.matching import FAULT, LINE, Wanted, fields_of
from odpipeline.sources.opening import Opened, UnreadableFileError
from odpipeline.warehouse.arrow import TEXT, as_frame
from odpipeline.warehouse.parquet import scan_parquet
from odpipeline.warehouse.tables.mobility import ENDS

_BATCH_ROWS = 1_000_000
_PLACE_FIELDS = ("sensor", *ENDS, *TRIP_NAMES)
_SIGNS_OF_DAMAGE = (pa.ArrowInvalid, pa.ArrowNotImplementedError, pl.exceptions.ComputeError, OSError, UnicodeError)


def header(table: Opened) -> list[str]:
    with _damage_explained():
        schema = _arrow_schema(table.path)
        return scan_parquet(table.path).collect_schema().names() if schema is None else schema.names


def head(table: Opened, rows: int) -> pl.DataFrame:
    with _damage_explained():
        return next(_batches(table.path, header(table), [], rows), pl.DataFrame())


def read(table: Opened, wanted: Wanted) -> Iterator[pl.DataFrame]:
    names = header(table)
    _, layout = wanted.locate([names])
    columns = {
        field: [names[place.position] for place in places if place.position is not None]
        for field, places in layout.items()
    }
    used = sorted({name for own in columns.values() for name in own})
    fields = fields_of(layout, table.name, lambda position: pl.nth(used.index(names[position])))
    naming_places = [name for field in _PLACE_FIELDS for name in columns.get(field, [])]
    line = 1
    with _damage_explained():
        for cells in _batches(table.path, used, naming_places, _BATCH_ROWS):
            yield cells.select(*fields, pl.lit(None, pl.String).alias(FAULT)).with_row_index(LINE, offset=line)
            line += cells.height


def _arrow_schema(path: Path) -> pa.Schema | None:
    """None for a file that only polars can read. It saves numbers past 64 bits, such as hashed ids, in its own way."""
    try:
        return pq.read_schema(path)
    except pa.ArrowNotImplementedError as error:
        if "64 bits" in str(error):
            return None
        raise


def _batches(path: Path, columns: list[str], places: list[str], size: int) -> Iterator[pl.DataFrame]:
    """The columns of `places` keep the file's dictionaries, so that a long name is not handled in every row."""
    if (schema := _arrow_schema(path)) is None:
        yield from scan_parquet(path).select(pl.selectors.by_name(columns)).collect_batches(chunk_size=size)
        return
    coded = [field.name for field in schema if field.name in places and field.type in TEXT]
    # Without these buffer settings, memory would grow with the file.
    options = {"pre_buffer": False, "buffer_size": 2**20, "coerce_int96_timestamp_unit": "us"}
    with pq.ParquetFile(path, read_dictionary=coded, **options) as file:
        held: list[pa.RecordBatch] = []
        rows = 0
        # A batch ends where a dictionary does, which may be every few rows.
        for batch in file.iter_batches(size, columns=columns):
            batch.validate(full=True)  # Or damaged text would be taken for UTF-8.
            held.append(pa.record_batch({name: _plain(batch[name]) for name in columns}))
            if (rows := rows + len(batch)) >= size:
                yield as_frame(held)
                held, rows = [], 0
        if held:
            yield as_frame(held)


def _plain(column: pa.Array) -> pa.Array:
    """The same values in a type that polars takes. It knows no zone such as +05:30, and only the instant matters."""
    if isinstance(column, pa.ExtensionArray):
        return column.storage
    has_zone = pa.types.is_timestamp(column.type) and column.type.tz
    return column.view(pa.timestamp(column.type.unit, "UTC")) if has_zone else column


@contextmanager
def _damage_explained() -> Iterator[None]:
    try:
        yield
    except _SIGNS_OF_DAMAGE:
        raise UnreadableFileError("it is not a whole, readable Parquet file.") from None
