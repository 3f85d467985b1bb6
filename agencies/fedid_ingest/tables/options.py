"""The user's settings for reading a file, where they cannot be inferred from its content."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fedid.dates import DateOrder

# Reads UTF-8 with or without a byte-order mark, and writes the mark that Excel needs.
DEFAULT_ENCODING = "utf-8-sig"


@dataclass(frozen=True)
class TableOptions:
    # Each is FIELD=COLUMN. A field given several times joins its columns, and FIELD= leaves it out.
    # ignore=COLUMN leaves a column out.
    mappings: Sequence[str] = ()
    # "swapped" means that a spreadsheet exchanged the day and the month of the date cells.
    date_order: DateOrder | Literal["swapped"] | None = None
    encoding: str = DEFAULT_ENCODING
    sheet: str | None = None
    # The zone in which dates that are stored as UTC timestamps were recorded, such as Europe/Berlin.
    time_zone: str | None = None
    # Each is VALUE=STATUS, and overrides the built-in meaning of that value.
    status_mappings: Sequence[str] = ()
    # Read only the ids, statuses and document numbers, even if the file has names.
    status_only: bool = False
    # If set, photo paths are relative to this directory and not to the file, and may not lead out of it.
    photo_directory: Path | None = None
