"""The labels of the Files page."""

from fedid_console.wording.checks import Tone

# For each count of a run: its label in a dry run, its label in a real run, and its tone if it is not zero.
COUNT_LABELS: dict[str, tuple[str, str, Tone]] = {
    "created": ("To add", "Added", "success"),
    "updated": ("To update", "Updated", "info"),
    "unchanged": ("Unchanged", "Unchanged", "neutral"),
    "migrated": ("To migrate", "Migrated", "info"),
    "photo_removed": ("Photos to erase", "Photos erased", "warning"),
    "deleted": ("To delete", "Deleted", "warning"),
    "ready": ("To check", "", "success"),
    "matched": ("", "Matched", "success"),
    "review": ("", "To review", "warning"),
    "unmatched": ("", "Not matched", "neutral"),
    "rejected": ("Rejected", "Rejected", "danger"),
}
