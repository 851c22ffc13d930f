"""Table descriptions, the Parquet store and the DuckDB catalogue."""
