"""Transliterates text in any script to lower-case ASCII."""

import re
import unicodedata

from anyascii import anyascii

UNSPACED_CJK_NAME = re.compile("(?=[\u3400-\u9fff\uac00-\ud7a3]+$)(..(?=..)|.)(.+)")
"""A Chinese, Japanese or Korean name: a family name of one or two characters, then the given name."""


def to_ascii(text: str) -> str:
    """Return `text` in lower-case ASCII. Apostrophes are removed, so that O'Neil is one word."""
    # NFKC normalization gives the same result for precomposed and combining accents.
    return re.sub(r"['`]", "", anyascii(unicodedata.normalize("NFKC", text)).lower())
