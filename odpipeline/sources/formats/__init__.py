"""A reader for each file format. Each gives batches of the wanted fields, with their lines and faults."""
