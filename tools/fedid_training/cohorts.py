"""Clusters of similar faces, which correlate with sex, age, ethnicity and photo type, and need no labels."""

import numpy as np
from sklearn.cluster import KMeans

from fedid_models.bundles.heads import FACE_DIMENSIONS
from fedid_models.schemes.interface import FACE_SCORE
from fedid_training.encoded_dataset import EncodedDataset

_MAX_COHORT_COUNT = 8
_PEOPLE_PER_COHORT = 15


def cluster_cohorts(dataset: EncodedDataset) -> list[EncodedDataset]:
    count = int(np.clip(len(set(dataset.ids)) // _PEOPLE_PER_COHORT, 1, _MAX_COHORT_COUNT))
    vectors = dataset.faces.records[FACE_SCORE][:, :FACE_DIMENSIONS]
    labels = KMeans(count, n_init=5, random_state=0).fit_predict(vectors)
    return [dataset.select_rows(labels == label) for label in range(count)]
