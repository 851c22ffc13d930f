from datetime import UTC, datetime

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from odpipeline.warehouse.parquet import scan_parquet, write_as_differences, write_compressed


def journeys(rows):
    rng = np.random.default_rng(rows)
    start = int(datetime(2025, 5, 1, tzinfo=UTC).timestamp()) * 10**6
    return pl.DataFrame(
        {
            "device": pl.Series(rng.integers(0, 2**31, rows)).set(pl.Series(rng.random(rows) < 0.1), None),
            "origin": pl.Series(["007", "Töölö", "a,b"])[rng.integers(0, 3, rows)],
            "departed_at": pl.Series(start + rng.integers(0, 31 * 86_400 * 10**6, rows)),
            "duration_s": rng.lognormal(6, 1, rows),
            "entry": pl.Series([None] * rows, dtype=pl.Boolean),
        }
    ).cast({"departed_at": pl.Datetime("us", "UTC")})


@pytest.mark.parametrize("write", [write_compressed, write_as_differences])
@pytest.mark.parametrize("rows", [0, 1, 70_000])
def test_polars_and_duckdb_read_back_the_rows_with_enums_as_text(tmp_path, write, rows):
    expected, path = journeys(rows), tmp_path / "rows.parquet"
    write(expected.cast({"origin": pl.Enum(["007", "Töölö", "a,b", "unused"])}), path, ["origin", "device"])
    assert_frame_equal(scan_parquet(path).collect(), expected, check_exact=True)
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'UTC'")
        assert_frame_equal(database.read_parquet(str(path)).pl(), expected, check_exact=True)


@pytest.mark.parametrize("write", [write_compressed, write_as_differences])
def test_equal_rows_give_equal_bytes_however_they_are_chunked(tmp_path, write):
    rows = journeys(70_000)
    write(rows, tmp_path / "whole")
    write(pl.concat([rows[:999], rows[999:]], rechunk=False), tmp_path / "pieces")
    assert (tmp_path / "whole").read_bytes() == (tmp_path / "pieces").read_bytes()
