"""Decodes double-encoded UTF-8 and HTML entities. It imports no numpy, so the table reader can use it."""

import ftfy

_FTFY_CONFIG = ftfy.TextFixerConfig(unescape_html=True, uncurl_quotes=False, explain=False)


def fix_encoding(text: str) -> str:
    """Call this before collapsing whitespace: U+00A0 and U+0085 may be bytes of a double-encoded letter."""
    return ftfy.fix_text(text, _FTFY_CONFIG)
