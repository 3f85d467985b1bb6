"""Closed-form fits: a head's linear map, and the density normalizer."""

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.linear_model import Ridge

from fedid_core.comparator import Floats
from fedid_models.bundles.heads import DensityNormalizer, MlpHead, l2_normalize
from fedid_training.encoded_dataset import iterate_row_slices

LabelArray = NDArray[np.intp]
"""Each row's person, numbered from 0 without gaps."""

# Anchors are means of many people, so a bundle contains no individual's template.
_MAX_ANCHOR_COUNT = 32
_PEOPLE_PER_ANCHOR = 10
_NEAREST_NEIGHBOR_FRACTION = 0.01
_RIDGE_ALPHA = 3.0
# The bounds prevent an extreme factor for an atypical face. The upper one also sets the score range.
_DENSITY_FACTOR_BOUNDS = (0.8, 1.35)


def compute_person_means(vectors: Floats, labels: LabelArray) -> Floats:
    sums = np.zeros((labels.max() + 1, vectors.shape[1]))
    np.add.at(sums, labels, vectors)
    return np.asarray(sums / np.bincount(labels)[:, None])


def fit_linear_discriminant(
    features: Floats, labels: LabelArray, output_size: int, shrinkage: float, whitening: float
) -> MlpHead:
    """Attenuate within-person variation, then keep the `output_size` directions with the most variance.

    A larger `shrinkage` attenuates less. A `whitening` of 1 gives those directions equal variance, and a
    negative one emphasizes the strongest.
    """
    mean, input_size = features.mean(axis=0), features.shape[1]
    residuals = features - compute_person_means(features, labels)[labels]
    within_variances, axes = np.linalg.eigh(residuals.T @ residuals)
    damping = axes / np.sqrt(within_variances / max(within_variances.mean(), 1e-12) + shrinkage)
    variances, directions = np.linalg.eigh(np.cov((features - mean) @ damping, rowvar=False))
    variances = np.maximum(variances, max(1e-3 * variances.max(), 1e-12))
    linear = (damping @ directions / variances ** (whitening / 2))[:, -output_size:]
    linear /= max(float(np.linalg.norm((features - mean) @ linear, axis=1).mean()), 1e-12)
    return MlpHead.from_projection(mean, np.pad(linear, ((0, 0), (0, max(0, output_size - input_size)))))


def fit_density_normalizer(
    vectors: Floats, labels: LabelArray, strength: float, seed: int
) -> DensityNormalizer:
    """Fit a regression from each face vector to the similarity of its nearest non-mated neighbors."""
    neighbor_count = max(1, round(_NEAREST_NEIGHBOR_FRACTION * len(vectors)))
    neighbor_similarities = np.zeros(len(vectors))
    for rows in iterate_row_slices(len(vectors), len(vectors)):
        scores = np.where(labels[rows, None] == labels, -1, vectors[rows] @ vectors.T)
        neighbor_similarities[rows] = np.partition(scores, -neighbor_count)[:, -neighbor_count:].mean(axis=1)
    person_means = l2_normalize(compute_person_means(vectors, labels))
    cluster_count = int(np.clip(len(person_means) // _PEOPLE_PER_ANCHOR, 1, _MAX_ANCHOR_COUNT))
    anchors = l2_normalize(KMeans(cluster_count, random_state=seed).fit(person_means).cluster_centers_)
    log_densities = -np.log(np.maximum(1 - neighbor_similarities, 1e-3))
    ridge = Ridge(_RIDGE_ALPHA).fit(
        DensityNormalizer.build_design_matrix(vectors, anchors)[:, :-1],
        strength * (log_densities - log_densities.mean()),
    )
    bounds = np.array(_DENSITY_FACTOR_BOUNDS if strength else (1.0, 1.0))
    return DensityNormalizer(anchors, np.append(ridge.coef_, ridge.intercept_), bounds)
