"""From the user's files to typed rows. A raw file passes once through these modules, in this order:

1. `finding` lists the files that a path stands for, on disk or in an object store.
2. `opening` fetches and unpacks each one, and gives its text in blocks.
3. `matching` locates the wanted columns in its header.
4. `reading` gives those columns in batches, with a module in `formats` for each format.
5. `parsing` types a batch, using `values`, `times` and `dates`.
6. `staging` writes the typed rows to scratch space, and counts them by month.

`raw_index` drives that pass and remembers the counts. `broken_files` looks into what the pass refuses.
`small_tables` reads the sensor, route and variable tables through the first four, and `proposing` serves `init`.
"""
