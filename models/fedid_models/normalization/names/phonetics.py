"""Keys that the usual spellings and romanisations of one name have in common."""

import re
from collections.abc import Callable


def _compile_rewrite_rules(*rules: tuple[str, str]) -> Callable[[str], str]:
    """Return a function that applies the first matching rule at each position, then merges double letters."""
    pattern = re.compile("|".join(f"({rule_pattern})" for rule_pattern, _ in rules))
    doubled = re.compile(r"(.)\1+")

    def rewrite_word(word: str) -> str:
        return doubled.sub(r"\1", pattern.sub(lambda match: rules[(match.lastindex or 1) - 1][1], word))

    return rewrite_word


compute_phonetic_key = _compile_rewrite_rules(
    # A passport writes Ä, Ö and Ü as AE, OE and UE, where most files drop the dots.
    ("ae", "a"),
    ("oe(?=.)|oo|ou|ue(?=.)|o", "u"),
    ("^[yji]e(?=v|k|l[ei][nsz])", "e"),
    ("^[yi](?=[aou])|dj|dzh|zh", "j"),
    ("(?<=.)(?:ie|ey)$|ee|y|(?<=[aeiou])j$|(?<=i)j", "i"),
    ("ph", "f"),
    ("(?<=[oe])ff$", "v"),
    ("(?<=..in)e$", ""),
    ("ksh|x", "ks"),
    ("sch|sh|(?<![mn]i)(?<!za)ch(?![lr])", "c"),
    ("c(?=[eiy])|z", "s"),
    ("ck|ch|kh|c|q", "k"),
    ("w", "v"),
    ("(?<=[bdgt])h|(?<=[aeiou])h$", ""),
)
"""Returns a key that variants share: Sara and Sarah, Yuliya and Julia, or Müller and Mueller."""

_LAST_VOWEL = re.compile(r"(?<=.[^aeiu])[aeiu]+(?=[^aeiu]$)")


def compute_name_key(word: str) -> str:
    """Return the phonetic key, ignoring the last closed vowel, which varies as in Ahmed and Ahmad."""
    phonetic_key = compute_phonetic_key(word)
    return (
        _LAST_VOWEL.sub("a", phonetic_key)
        if re.search("[aeiu].*[^aeiu][aeiu]", phonetic_key)
        else phonetic_key
    )


def extract_skeleton(word: str) -> str:
    """Return the consonants and the final vowel, which often distinguishes a brother from a sister."""
    phonetic_key = compute_phonetic_key(word) or word
    return re.sub("^[aeiu]", "a", phonetic_key[0]) + re.sub("[aeiu](?=.)", "", phonetic_key[1:])


_SYLLABLE_PATTERN = (
    r"(?:[csz]h|hs|rh|t[sz]|ng|kk|[bcdfghjklmnpqrstwxyz])?[wy]?(?:[aeiou]{1,3}|y)(?:ng|[nmklh]|w|rk?|[gbpt])?"
)
_ONE_SYLLABLE = re.compile(f"{_SYLLABLE_PATTERN}|ng")
_TWO_SYLLABLES = re.compile(_SYLLABLE_PATTERN * 2)


def is_syllable(word: str) -> bool:
    """Return whether `word` could be the romanization of one Chinese or Korean character."""
    return bool(_ONE_SYLLABLE.fullmatch(word))


def list_syllable_pairs(word: str) -> list[tuple[str, str]]:
    """Return every split of `word` into two Chinese or Korean syllables."""
    if not _TWO_SYLLABLES.fullmatch(word):
        return []
    splits = [(word[:index], word[index:]) for index in range(1, len(word))]
    return [pair for pair in splits if all(map(is_syllable, pair))]


normalize_east_asian = _compile_rewrite_rules(
    ("hs|sh|x", "s"),
    ("t[sz]|[cz]h|[cqz]", "j"),
    ("p", "b"),
    ("t", "d"),
    ("k", "g"),
    ("r", "l"),
    ("w?oo|wu|eo|eu|ou|o(?=ng)", "u"),
    ("ee|yi|(?<=h)ui|ih$", "i"),
    ("(?<=[iy])e(?=n)", "a"),
    ("uo", "o"),
    ("(?<=[aeiou])h$", ""),
)
"""Returns a key that Chinese or Korean romanization systems share: Xiao and Hsiao, or Hyeon and Hyun."""

# Korean family names whose customary spelling follows no system.
_IRREGULAR_KOREAN_SPELLINGS = {
    "lee": "li", "rhee": "li", "ri": "li", "yi": "li", "i": "li", "park": "bak", "choi": "choe",
    "im": "lim", "yim": "lim", "roh": "no", "ryu": "yu", "ahn": "an", "shin": "sin", "paik": "baek",
    "suh": "seo", "huh": "heo", "hur": "heo",
}  # fmt: skip


def normalize_east_asian_family(word: str) -> str:
    return normalize_east_asian(_IRREGULAR_KOREAN_SPELLINGS.get(word, word))
