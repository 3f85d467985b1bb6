"""Sparse weighted feature sets. The similarity of two values is the cosine of their feature sets."""

import math
from collections import defaultdict
from collections.abc import Iterable

WeightedFeatures = dict[str, float]
"""Amplitudes by feature key. The keys are hashed into templates, so changing one changes the templates."""


def mix_features(weighted_parts: Iterable[tuple[float, WeightedFeatures]]) -> WeightedFeatures:
    """Return unit-norm features to whose similarity each part contributes in proportion to its weight."""
    mixed: WeightedFeatures = defaultdict(float)
    for weight, features in weighted_parts:
        for feature, amplitude in features.items():
            mixed[feature] += math.sqrt(weight) * amplitude
    norm = math.hypot(*mixed.values())
    return {feature: amplitude / norm for feature, amplitude in mixed.items()}


def weight_uniformly(keys: list[str]) -> WeightedFeatures:
    return dict.fromkeys(keys, 1 / math.sqrt(len(keys)))


def extract_letter_pairs(word: str) -> WeightedFeatures:
    """Return the unordered pairs of nearby letters, most of which survive a typo or a transposition."""
    padded = f"^{word}$"
    pairs = {min(a, b) + max(a, b) for gap in (1, 2) for a, b in zip(padded, padded[gap:], strict=False)}
    return weight_uniformly(sorted(pairs))
