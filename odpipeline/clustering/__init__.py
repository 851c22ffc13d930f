"""HDBSCAN, BIRCH's CF-tree and mini-batch k-means, compiled with Numba. Arrays in, already scaled; arrays out.

Core distances, spanning-tree edges, labelling and k-means++ all use one exact neighbour search:

1. `projection` turns the rows into short float32 rows, which are quick to compare.
2. `arranging` and `box_tree` put those in a k-d tree, laid out for the vector operations of `simd`.
3. `single_search`, `group_search` or `leaf_search` screens the tree for points that might beat the best so far.
4. Each such point is measured again in float64, on the rows as given. Only that distance decides anything.

A poor projection or tree therefore costs time, and changes no result. The time depends on the data's intrinsic
dimension: with dozens of independent columns and no clusters, it approaches a comparison of every pair.

Memory is linear in the rows. The largest structure is the CF-tree: about 16 bytes for each column of each subcluster.
"""
