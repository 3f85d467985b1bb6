"""Rewrites messages that name command-line options, so that they name the fields of a form."""

import re

_FIELD_LABELS_BY_OPTION = {
    "--map": "Column mappings",
    "--status-map": "Status values",
    "--date-order": "Order of dates",
    "--encoding": "Text encoding",
    "--sheet": "Sheet",
    "--time-zone": "Time zone",
    "--status-only": "Change only the statuses",
    "--sync": "Delete the records that the file lacks",
}


def replace_option_names(message: str) -> str:
    message = re.sub(r"add --confirm-[a-z-]+ \d+", "repeat the dry run and confirm that", message)
    return re.sub(
        r"--[a-z][a-z-]+",
        lambda match: f"“{label}”" if (label := _FIELD_LABELS_BY_OPTION.get(match[0])) else match[0],
        message,
    )
