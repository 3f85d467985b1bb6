"""Stores the results of an unfinished reconciliation, so that resuming repeats no request or quota charge."""

import hmac
import json
import secrets
from pathlib import Path

from fedid import Reconciled, ReconcileRow, Result
from fedid.v1.common_pb2 import Signed
from fedid_ingest.resumable_output import connect_journal

FORMAT_VERSION = 3
"""Format 2 has no table of cases, and format 1 has no reviews either."""
# The journal stores indexes into this tuple, so its order is fixed.
_OUTCOMES = ("no_match", "match", "review")


class ReconcileJournal:
    def __init__(self, path: Path, label: str) -> None:
        """A stored result is reused only for an identical record and `label`, which encodes the options."""
        self._label = label
        self._connection = connect_journal(
            path,
            """CREATE TABLE IF NOT EXISTS run (key);
            CREATE TABLE IF NOT EXISTS answers
                (asked PRIMARY KEY, matched, mode, receipt_id, receipt, duplicates);
            CREATE TABLE IF NOT EXISTS cases (asked PRIMARY KEY, number);""",
            FORMAT_VERSION,
        )
        with self._connection:
            self._connection.execute(
                "INSERT INTO run SELECT ? WHERE NOT EXISTS (SELECT * FROM run)", [secrets.token_hex()]
            )
        # Reusing the key prevents a second charge for the rows that were in flight at an interruption.
        self.idempotency_key: str = self._connection.execute("SELECT key FROM run").fetchone()[0]

    def close(self) -> None:
        self._connection.close()

    def get_result(self, request: ReconcileRow) -> Reconciled | None:
        stored_row = self._connection.execute(
            "SELECT * FROM answers LEFT JOIN cases USING (asked) WHERE asked = ?",
            [self._compute_request_digest(request)],
        ).fetchone()
        if not stored_row:
            return None
        _, outcome_index, mode, receipt_id, receipt, duplicate_ids_json, case_number = stored_row
        outcome, signed_receipt = _OUTCOMES[outcome_index], Signed.FromString(receipt)
        findings = Result.from_receipt(signed_receipt).findings
        result = Result(
            outcome == "match",
            mode,
            receipt_id,
            signed_receipt,
            review=outcome == "review",
            findings=findings,
            case_number=case_number or 0,
        )
        return Reconciled(request.record.id, result, tuple(json.loads(duplicate_ids_json)))

    def store_result(self, request: ReconcileRow, reconciled: Reconciled) -> None:
        """Store a result, replacing that of an identical record earlier in the file."""
        result = reconciled.result
        values = (
            _OUTCOMES.index(result.outcome),
            result.mode,
            result.receipt_id,
            result.receipt.SerializeToString(),
        )
        digest = self._compute_request_digest(request)
        with self._connection:
            self._connection.execute(
                "REPLACE INTO answers VALUES (?, ?, ?, ?, ?, ?)",
                [digest, *values, json.dumps(reconciled.duplicate_ids)],
            )
            self._connection.execute("REPLACE INTO cases VALUES (?, ?)", [digest, result.case_number])

    def _compute_request_digest(self, request: ReconcileRow) -> bytes:
        # A row without these has the digest that it has in journals of earlier formats.
        row_options = [request.consent_reference, request.document_number]
        secret = (self.idempotency_key + self._label + json.dumps(row_options) * any(row_options)).encode()
        return hmac.digest(secret, request.record.SerializeToString(deterministic=True), "sha256")
