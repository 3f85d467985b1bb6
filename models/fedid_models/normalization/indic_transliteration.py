"""Transliterates Indic scripts the way that names in them are usually romanized.

`anyascii` maps letter by letter, and so omits the vowel that every consonant carries unless it is marked.
"""

import re

from anyascii import anyascii

_FIRST_CODE_POINT, _LAST_CODE_POINT = 0x0900, 0x0D7F
# Each script's block has 128 code points, in the same order as Devanagari's.
_UNICODE_BLOCK_SIZE = 0x80
_TAMIL_BLOCK_START = 0x0B80
_INDIC_WORD = re.compile(f"[{chr(_FIRST_CODE_POINT)}-{chr(_LAST_CODE_POINT)}\u200c\u200d]+")

_CONSONANT = "[\u0915-\u0939\u0958-\u095f]"
_VOWEL_SIGN = "[\u093e-\u094c]"
_VIRAMA, _NUKTA, _INHERENT_VOWEL = "\u094d", "\u093c", "a"
_UNMARKED_CONSONANT = re.compile(f"({_CONSONANT}{_NUKTA}?)(?!{_VOWEL_SIGN}|{_VIRAMA}|{_NUKTA})")
_VOWEL = f"(?:{_VOWEL_SIGN}|[\u0904-\u0914{_INHERENT_VOWEL}])"
# Northern languages drop the inherent vowel at the end of a word, and in a syllable between two others.
_FINAL_VOWEL = re.compile(f"(?<=.{_CONSONANT})(?<!{_VIRAMA}[रयव]){_INHERENT_VOWEL}$")
_MEDIAL_VOWEL = re.compile(f"({_VOWEL}{_CONSONANT}){_INHERENT_VOWEL}(?={_CONSONANT}{_VOWEL})")
_ROMANIZATIONS = {
    "श": "sh",
    "ष": "sh",
    "च": "ch",
    "छ": "chh",
    "ं": "n",
    "ृ": "ri",
    "ऋ": "ri",
    "ङ": "n",
    "ञ": "n",
}


def transliterate_indic(text: str) -> str:
    return _INDIC_WORD.sub(lambda match: _transliterate_word(re.sub("[\u200c\u200d]", "", match[0])), text)


def _transliterate_word(word: str) -> str:
    devanagari = "".join(chr(_FIRST_CODE_POINT + ord(letter) % _UNICODE_BLOCK_SIZE) for letter in word)
    # Letters that one script adds have no Devanagari equivalent at their offset.
    letters = [
        mapped if ord(original) % _UNICODE_BLOCK_SIZE < 0x64 else original
        for original, mapped in zip(word, devanagari, strict=True)
    ]
    pronounced = _UNMARKED_CONSONANT.sub(rf"\1{_INHERENT_VOWEL}", "".join(letters))
    if word and ord(word[0]) < _TAMIL_BLOCK_START:
        pronounced = _MEDIAL_VOWEL.sub(r"\1", _FINAL_VOWEL.sub("", pronounced))
    return "".join(_ROMANIZATIONS.get(letter) or anyascii(letter) for letter in pronounced)
