"""HDBSCAN, the CF-tree, mini-batch k-means and exact neighbour search: arrays in, arrays out."""
