"""Estimates name frequencies from Faker's locales, for both lexicon builders."""

import importlib
import pkgutil
from collections import Counter
from collections.abc import Mapping, Sequence

from faker.providers import person

from fedid_models.normalization.transliteration import to_ascii

# The population that each locale represents. Agencies' files are mostly in English.
_ENGLISH_POPULATION, _OTHER_POPULATION = 100_000, 4_000
# Faker lists only a locale's most common names, so a shorter list represents only part of its population.
_FULL_LIST_LENGTH = 500
_MIN_COUNT = 8


def count_faker_names(attributes: Sequence[str]) -> Counter[str]:
    counts: dict[str, float] = {}
    for locale in pkgutil.iter_modules(person.__path__):
        provider = importlib.import_module(f"{person.__name__}.{locale.name}").Provider
        weights: dict[str, float] = {}
        for attribute in attributes:
            names = getattr(provider, attribute, ())
            if isinstance(names, Mapping):
                weights |= names
            elif isinstance(names, Sequence):
                weights = dict.fromkeys(names, 1.0) | weights
        if not weights:
            continue
        population = (
            _ENGLISH_POPULATION if locale.name in ("en", "en_US", "en_GB", "en_NZ") else _OTHER_POPULATION
        )
        scale = population * min(1, len(weights) / _FULL_LIST_LENGTH) / sum(weights.values())
        for name, weight in weights.items():
            if (word := to_ascii(name)).isalpha() and len(word) > 1:
                counts[word] = counts.get(word, 0) + weight * scale
    return Counter({word: round(count) for word, count in counts.items() if count >= _MIN_COUNT})
