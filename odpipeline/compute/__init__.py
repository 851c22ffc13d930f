"""Where heavy fits run: in this process, or on a Dask cluster."""
