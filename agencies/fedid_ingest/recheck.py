"""Gets today's status of the records that earlier Verifies matched, and writes them to a CSV file."""

import base64
import hashlib
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from google.protobuf.message import DecodeError

from fedid import Client, FedidError
from fedid.enums import format_enum, list_enum_names
from fedid.serialization import format_utc_time
from fedid.v1 import common_pb2
from fedid.v1.common_pb2 import Receipt, RecheckReceipt, RecordStatus, Signed
from fedid_core.limits import MAX_RECHECK_RECEIPTS
from fedid_ingest.answer_file import AnswerFile, SavedAnswer
from fedid_ingest.output_files import derive_output_path
from fedid_ingest.resumable_output import connect_journal, open_resumable_output
from fedid_ingest.tables.cells import escape_formula

OUTPUT_HEADINGS = (
    "row",
    "id",
    "record_status",
    "checked_at",
    "verify_receipt_id",
    "receipt",
    "reason",
    "message",
)
JOURNAL_FORMAT_VERSION = 1
MAX_RESUMED_AGE_SECONDS = 7 * 24 * 3600
"""An interrupted run's statuses are reused for this long, which lets a run span several days' quotas."""
_SKIPPED_MESSAGE = "This answer doesn't show that the person matched a record, so there is none to recheck."


@dataclass(frozen=True)
class RecheckSummary:
    status_counts: dict[str, int]
    skipped_count: int
    """The number of answers that matched no record."""
    reason_counts: Counter[str]
    """The number of answers that could not be rechecked, by the name of their `Reason`."""
    output_path: Path


class RecheckJournal:
    """Stores the results of an unfinished recheck, so that resuming repeats no request or quota charge."""

    def __init__(self, path: Path, caller: str, purpose: str) -> None:
        self._label = repr((caller, purpose)).encode()
        self._connection = connect_journal(
            path,
            "CREATE TABLE IF NOT EXISTS statuses (digest PRIMARY KEY, stored_at, receipt);",
            JOURNAL_FORMAT_VERSION,
        )
        with self._connection:
            self._connection.execute(
                "DELETE FROM statuses WHERE stored_at < ?", [time.time() - MAX_RESUMED_AGE_SECONDS]
            )

    def close(self) -> None:
        self._connection.close()

    def get_result(self, verify_receipt: Signed) -> Signed | None:
        query = "SELECT receipt FROM statuses WHERE digest = ?"
        stored_row = self._connection.execute(query, [self._compute_digest(verify_receipt)]).fetchone()
        return Signed.FromString(stored_row[0]) if stored_row else None

    def store_results(self, receipt_pairs: Iterable[tuple[Signed, Signed]]) -> None:
        """Store each Verify's receipt with the receipt of its recheck, in one transaction."""
        rows = (
            (self._compute_digest(verify_receipt), time.time(), recheck_receipt.SerializeToString())
            for verify_receipt, recheck_receipt in receipt_pairs
        )
        with self._connection:
            self._connection.executemany("REPLACE INTO statuses VALUES (?, ?, ?)", rows)

    def _compute_digest(self, receipt: Signed) -> bytes:
        return hashlib.blake2b(self._label + receipt.SerializeToString(), digest_size=20).digest()


def recheck_answers(
    client: Client,
    answers: AnswerFile,
    purpose: str,
    output_path: Path | None = None,
    *,
    on_row: Callable[[SavedAnswer, FedidError | None], None] | None = None,
) -> RecheckSummary:
    """Write one row to `output_path` for each answer, and call `on_row` after each.

    A journal exists beside `output_path` until the last row is written. If an interrupted run left one, its
    results are reused.
    """
    output_path = output_path or derive_output_path(
        answers.path.resolve() if answers.path.is_dir() else answers.path, "rechecked"
    )
    status_counts = {name: 0 for name in list_enum_names(RecordStatus) if name != "withheld"}
    reason_counts: Counter[str] = Counter()
    skipped_count, caller = 0, client.status().agency
    with open_resumable_output(
        output_path,
        answers.path,
        OUTPUT_HEADINGS,
        lambda path: RecheckJournal(path, caller, purpose),
        ".unfinished",
    ) as (journal, write_row):
        for answer, result in _recheck_in_batches(client, journal, answers, purpose):
            cells = _build_result_cells(result)
            write_row({"row": answer.number, "id": escape_formula(answer.id), **cells})
            if isinstance(result, FedidError):
                reason_counts[result.reason.name] += 1
            elif result is None:
                skipped_count += 1
            else:
                status_counts[cells["record_status"]] += 1
            if on_row:
                on_row(answer, result if isinstance(result, FedidError) else None)
    return RecheckSummary(status_counts, skipped_count, reason_counts, output_path)


def _recheck_in_batches(
    client: Client, journal: RecheckJournal, answers: AnswerFile, purpose: str
) -> Iterator[tuple[SavedAnswer, Signed | FedidError | None]]:
    """Yield each answer with its recheck's receipt, with an error, or with None if it is skipped."""
    answer_iterator = iter(answers)
    while batch := list(islice(answer_iterator, MAX_RECHECK_RECEIPTS)):
        results: dict[int, Signed | FedidError] = {}
        pending_receipts: dict[int, Signed] = {}
        for index, answer in enumerate(batch):
            if isinstance(answer.receipt, FedidError):
                results[index] = answer.receipt
            elif answer.receipt is not None and not _is_unmatched_verify(answer.receipt):
                if (stored_result := journal.get_result(answer.receipt)) is not None:
                    results[index] = stored_result
                else:
                    pending_receipts[index] = answer.receipt
        rechecks = client.recheck(pending_receipts.values(), purpose=purpose) if pending_receipts else ()
        for index, rechecked in zip(pending_receipts, rechecks, strict=True):
            results[index] = rechecked.error or rechecked.receipt or Signed()
        journal.store_results(
            (receipt, result)
            for index, receipt in pending_receipts.items()
            if isinstance(result := results[index], Signed)
        )
        yield from ((answer, results.get(index)) for index, answer in enumerate(batch))


def _is_unmatched_verify(signed: Signed) -> bool:
    """True for the receipt of a Verify that doesn't show a matching person. The authority judges the rest."""
    try:
        receipt = Receipt.FromString(signed.payload)
    except DecodeError:
        return False
    hidden_statuses = (common_pb2.RECORD_STATUS_UNSPECIFIED, common_pb2.RECORD_STATUS_WITHHELD)
    is_verify = receipt.operation == common_pb2.OPERATION_VERIFY
    return is_verify and not receipt.match and receipt.findings.record_status in hidden_statuses


def _build_result_cells(result: Signed | FedidError | None) -> dict[str, str]:
    if result is None:
        return {"message": _SKIPPED_MESSAGE}
    if isinstance(result, FedidError):
        return {"reason": result.reason.name, "message": escape_formula(result.message)}
    receipt = RecheckReceipt.FromString(result.payload)
    return {
        "record_status": format_enum(RecordStatus, receipt.record_status),
        "checked_at": format_utc_time(receipt.decided_at),
        "verify_receipt_id": receipt.verify_receipt_id,
        "receipt": base64.b64encode(result.SerializeToString()).decode(),
    }
