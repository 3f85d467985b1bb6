"""Uses the name lexicon to restore a word whose non-ASCII letters were replaced with `?` or U+FFFD."""

import heapq
import math
import re
import string
from collections import Counter
from functools import cache
from itertools import product

from fedid_models.normalization.names.lexicon import get_entry, list_names
from fedid_models.normalization.names.phonetics import compute_phonetic_key
from fedid_models.normalization.transliteration import to_ascii

LOST_LETTERS = re.compile("[?\ufffd]+")

# The prior probability of each transliteration of a lost letter.
_LATIN_PRIORS = dict.fromkeys(("ae", "th", "d", "t", "y"), 0.007) | {
    "e": 0.19, "a": 0.17, "i": 0.14, "o": 0.12, "u": 0.1, "s": 0.06, "c": 0.06, "n": 0.03, "z": 0.025,
    "g": 0.02, "l": 0.02, "r": 0.015, "ss": 0.015,
}  # fmt: skip
_NO_LETTER_PRIOR = 0.02
# Cyrillic and Greek have no ASCII letters, so any may be lost. The likeliest have a UTF-8 byte that
# Windows-1252 doesn't define.
_NON_LATIN_PRIORS = dict.fromkeys(string.ascii_lowercase, 0.005) | dict.fromkeys(
    ("s", "ya", "a", "n", "r", "e"), 0.15
)
# Letters up to the end of Cyrillic, and Vietnamese. In other scripts a character is a syllable or a word.
_ALPHABETIC = re.compile("[?\ufffdA-\u052f\u1e00-\u1fff]+")
_NON_LATIN = re.compile("[\u0370-\u052f\u1f00-\u1fff]")

# A letter leaves one replacement character, or one for each of its UTF-8 bytes.
_MAX_LETTER_BYTES = 3
_MAX_RUN_LENGTH = 2 * _MAX_LETTER_BYTES
_MAX_WORD_LENGTH = 40
_BEAM_WIDTH = 30
# The total weight of the names outside the lexicon, on a scale where a listed name has at least 1.
_UNKNOWN_NAMES_WEIGHT = 10_000
# A wrong guess in a long word is only a typo. With this few letters left, it produces a different name.
_SHORT_WORD_LENGTH = 2
_MIN_SHORT_WORD_PROBABILITY = 0.5

_Beam = dict[str, tuple[float, float]]
"""Maps a text to the prior of its restored letters, and its probability under a trigram model of names."""


def restore_word(word: str, field_text: str) -> str | None:
    """Return the most likely ASCII spelling of `word`, or None if too little of it remains.

    `field_text` is the field that contains `word`. Its other words show whether a lost letter became one
    replacement character or several.
    """
    runs, pieces = LOST_LETTERS.findall(word), LOST_LETTERS.split(word)
    letter_count = sum(map(len, pieces))
    is_restorable = _ALPHABETIC.fullmatch(word) and len(word) <= _MAX_WORD_LENGTH
    if not is_restorable or letter_count < len(runs) or max(map(len, runs)) > _MAX_RUN_LENGTH:
        return None
    priors = _NON_LATIN_PRIORS if _NON_LATIN.search(word) else _LATIN_PRIORS
    has_single_marks = any(len(run) == 1 for run in LOST_LETTERS.findall(field_text))
    weights = _score_candidates([to_ascii(piece) for piece in pieces], runs, priors, has_single_marks)
    best = max(weights, key=weights.__getitem__)
    if letter_count <= _SHORT_WORD_LENGTH:
        equivalent_weight = sum(
            weight
            for candidate, weight in weights.items()
            if compute_phonetic_key(candidate) == compute_phonetic_key(best)
        )
        if equivalent_weight < _MIN_SHORT_WORD_PROBABILITY * sum(weights.values()):
            return None
    return best.upper() if word.isupper() and letter_count > 1 else best.capitalize()


def _score_candidates(
    pieces: list[str], runs: list[str], priors: dict[str, float], has_single_marks: bool
) -> dict[str, float]:
    """Run a beam search over the letters between `pieces`. Weights are proportional to the posterior."""
    beam = _extend_beam({"^^": (1.0, 1.0)}, {pieces[0]: 1.0})
    for run, piece in zip(runs, pieces[1:], strict=True):
        options = {
            "".join(letters) + piece: math.prod(priors[letter] for letter in letters)
            for letter_count in _list_letter_counts(len(run), has_single_marks)
            for letters in product(priors, repeat=letter_count)
        }
        # The character may also be an apostrophe, as in O'Neil, or a question mark that a clerk typed.
        if pieces[0] in ("o", "d", "l") or (run == "?" and not piece):
            options[piece] = _NO_LETTER_PRIOR
        beam = _extend_beam(beam, options)
    weights = {}
    for padded, (prior, probability) in _extend_beam(beam, {"$": 1.0}).items():
        word = padded.strip("^$")
        # The lexicon's counts are mostly of English names, which have no accents, so they are flattened.
        count = math.sqrt(get_entry(word).given + get_entry(word).family)
        weights[word] = prior * (count + _UNKNOWN_NAMES_WEIGHT * probability)
    return weights


def _list_letter_counts(run_length: int, has_single_marks: bool) -> tuple[int, ...]:
    """Return the numbers of letters, up to two, that a run of replacement characters may represent."""
    if run_length == 1 or has_single_marks:
        return (min(run_length, 2),)
    return (1, 2) if run_length <= _MAX_LETTER_BYTES else (2,)


def _extend_beam(beam: _Beam, priors: dict[str, float]) -> _Beam:
    """Return the most likely texts that consist of a prefix in `beam` followed by a key of `priors`."""
    counts = _count_ngrams()
    extended: _Beam = {}
    for (prefix, (prior, probability)), (letters, letters_prior) in product(beam.items(), priors.items()):
        text, likelihood = prefix + letters, probability
        for end in range(len(prefix), len(text)):
            likelihood *= (counts[text[end - 2 : end + 1]] + 0.1) / (counts[text[end - 2 : end]] + 2.7)
        extended[text] = max((prior * letters_prior, likelihood), extended.get(text, (0.0, 0.0)))
    return dict(heapq.nlargest(_BEAM_WIDTH, extended.items(), key=lambda item: item[1][0] * item[1][1]))


@cache
def _count_ngrams() -> Counter[str]:
    """Count the bigrams and trigrams of the lexicon's names."""
    text = "".join(f"^^{name}$" for name in list_names())
    counts: Counter[str] = Counter()
    for letters, count in Counter(zip(text, text[1:], text[2:], strict=False)).items():
        counts["".join(letters)] += count
        counts["".join(letters[:2])] += count
    return counts
