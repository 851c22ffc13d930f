"""The same steps on the stock libraries, for audits. They are slow to import, so each is loaded when it is used."""

import numpy as np


def hdbscan_labels(
    x: np.ndarray, repeats: np.ndarray | None, min_cluster_size: int, min_samples: int, epsilon: float
) -> tuple[np.ndarray, float]:
    """Labels and tree weight. A weighted row takes the label of its first repeat."""
    from hdbscan import HDBSCAN

    counts = np.ones(len(x), np.int64) if repeats is None else repeats.astype(np.int64)
    if counts.sum() == 1:
        return np.full(1, -1, np.int32), 0.0
    model = HDBSCAN(
        min_cluster_size=min_cluster_size,
        min_samples=min_samples,
        cluster_selection_epsilon=epsilon,
        approx_min_span_tree=False,
        core_dist_n_jobs=1,
    ).fit(np.repeat(x, counts, axis=0))
    labels = model.labels_[np.cumsum(counts) - counts].astype(np.int32)
    # A cluster made only of later repeats would leave a gap in the numbering.
    clustered = labels >= 0
    labels[clustered] = np.unique(labels[clustered], return_inverse=True)[1]
    return labels, float(model.single_linkage_tree_.to_numpy()[:, 2].sum())


def birch_leaves(x: np.ndarray, threshold: float, branching_factor: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Subcluster centroids, their counts, and the number of leaf nodes."""
    from sklearn.cluster import Birch

    model = Birch(threshold=threshold, branching_factor=branching_factor, n_clusters=None, compute_labels=False).fit(x)
    leaves = model._get_leaves()
    counts = np.array([subcluster.n_samples_ for leaf in leaves for subcluster in leaf.subclusters_], np.int64)
    return model.subcluster_centers_, counts, len(leaves)


def nearest_points(points: np.ndarray, x: np.ndarray) -> np.ndarray:
    """SciPy's k-d tree finds what `Birch.predict` does, without comparing every row with every centroid."""
    from scipy.spatial import KDTree

    return KDTree(points).query(x, workers=-1)[1].astype(np.int32)


def minibatch_kmeans(
    x: np.ndarray, weights: np.ndarray, k: int, seed: int, batch_size: int, n_init: int
) -> tuple[np.ndarray, np.ndarray, float]:
    from sklearn.cluster import MiniBatchKMeans

    model = MiniBatchKMeans(k, batch_size=batch_size, n_init=n_init, random_state=seed).fit(x, sample_weight=weights)
    return model.cluster_centers_, model.labels_.astype(np.int32), float(model.inertia_)
