"""Finds the ids that a file repeats."""

import hashlib
import sqlite3
from array import array
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import closing

from fedid.errors import FedidError, Reason
from fedid.identifiers import normalize_record_id


class DuplicateIdIndex:
    """Rejects exact repeats of a row, and all rows that share an id but differ in content.

    If one of the conflicting rows were enrolled, submitting the rejects file would overwrite it with another.
    """

    def __init__(self, rows: Iterable[tuple[int, str, str]]) -> None:
        """`rows` yields each row's number, id and content."""
        # Arrays save memory, which matters because every row of a large file may be a duplicate.
        self._row_numbers, self._other_row_numbers, self._conflict_flags = array("q"), array("q"), array("b")
        # An unnamed database spills to a temporary file, so memory doesn't grow with the rows.
        with closing(sqlite3.connect("")) as connection:
            connection.execute("CREATE TABLE seen (number, id, content)")
            connection.executemany(
                "INSERT INTO seen VALUES (?, ?, ?)",
                (
                    (number, _hash_text(key), _hash_text(content))
                    for number, record_id, content in rows
                    if (key := try_normalize_record_id(record_id)) is not None
                ),
            )
            for number, first_number, last_number, version_count in connection.execute(
                """SELECT number, first, last, versions FROM seen JOIN (
                    SELECT id, min(number) first, max(number) last, count(DISTINCT content) versions
                    FROM seen GROUP BY id HAVING count(*) > 1
                ) USING (id) WHERE versions > 1 OR number > first ORDER BY number"""
            ):
                self._row_numbers.append(number)
                self._other_row_numbers.append(last_number if number == first_number else first_number)
                self._conflict_flags.append(version_count > 1)

    def find_error(self, row_number: int) -> FedidError | None:
        index = bisect_left(self._row_numbers, row_number)
        if index == len(self._row_numbers) or self._row_numbers[index] != row_number:
            return None
        return _build_duplicate_error(self._other_row_numbers[index], bool(self._conflict_flags[index]))


def try_normalize_record_id(record_id: str) -> str | None:
    """Return the key by which the node compares ids, or None if the node would reject `record_id`."""
    try:
        return normalize_record_id(record_id)
    except FedidError:
        return None


def _hash_text(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16).digest()


def _build_duplicate_error(other_row_number: int, has_conflict: bool) -> FedidError:
    if has_conflict:
        message = (
            f"Row {other_row_number} has the same id and other details. Keep one of them, or correct an id."
        )
    else:
        message = f"This row repeats row {other_row_number}. Remove it."
    return FedidError(Reason.ID_REPEATED, message, "id")
