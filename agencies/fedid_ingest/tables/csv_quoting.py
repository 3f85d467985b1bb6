"""Rewrites two non-standard ways to quote a cell as RFC 4180 quoting."""

import re
from functools import lru_cache


def standardize_quotes(line: str, separator: str) -> str:
    r"""Converts `="a, b"` and `"a \"b\""`. `line` must start a row. Validly quoted cells are unchanged."""
    if '="' not in line and '\\"' not in line:
        return line
    return _compile_quoted_cell_pattern(separator).sub(_rewrite_cell, line)


@lru_cache
def _compile_quoted_cell_pattern(separator: str) -> re.Pattern[str]:
    start, end = f"(?<![^{re.escape(separator)}]) *", rf"(?![^{re.escape(separator)}\r\n])"
    standard = '"[^"]*(?:""[^"]*)*'
    return re.compile(
        rf'{start}(?:{standard}"{end}|(?P<formula>="[^"]*"){end}'
        rf'|"(?P<escaped>[^"\\]*(?:\\.[^"\\]*)*)"{end}|{standard}\Z)'
    )


def _rewrite_cell(match: re.Match[str]) -> str:
    if not match.lastgroup:
        return match[0]
    text = match["formula"] or re.sub(r'\\(["\\])', r"\1", match["escaped"])
    return '"' + text.replace('"', '""') + '"'
