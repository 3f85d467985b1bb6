"""Checks the rows of a table, and writes a CSV file with one result and one receipt for each."""

import base64
import csv
import io
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

from fedid import Client, FedidError, ModeName, Reason, Reconciled, ReconcileRow
from fedid.identifiers import normalize_identifier
from fedid.v1.common_pb2 import Findings
from fedid_ingest.bulk_upload import RowCallback, build_record, send_rows
from fedid_ingest.journal import ReconcileJournal
from fedid_ingest.output_files import derive_output_path
from fedid_ingest.rejects import RejectsSummary, RejectsWriter
from fedid_ingest.resumable_output import open_resumable_output
from fedid_ingest.tables import PersonTable, TableOptions, TableRow
from fedid_ingest.tables.cells import escape_formula
from fedid_ingest.tables.columns.record_headings import CHECK_FIELDS

OUTPUT_HEADINGS = (
    "row",
    "id",
    "result",
    "duplicate_ids",
    "mode",
    "receipt_id",
    "receipt",
    "reason",
    "message",
)
_COUNT_KEYS_BY_OUTCOME = {"match": "matched", "review": "review", "no_match": "unmatched"}


@dataclass(frozen=True)
class ReconcileJobOptions:
    """The keyword arguments of `Client.reconcile`. Journal labels contain the field names too."""

    purpose: str
    agencies: tuple[str, ...]
    mode: ModeName
    photos_only: bool
    consent_reference: str
    review: bool
    verify_at: str
    findings: bool
    include_own_record: bool
    case_reference: str = ""

    def build_journal_label(self, caller: str) -> str:
        """Unfinished journals store digests of this text, so its format must not change."""
        field_names = ("purpose", "agencies", "mode", "photos_only", "consent_reference")
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in field_names)
        suffixes = (
            " with reviews" * self.review,
            f" verifying at {self.verify_at!r}" * bool(self.verify_at),
            " with findings" * self.findings,
            " including itself" * self.include_own_record,
        )
        return f"({caller!r}, Question({fields})){''.join(suffixes)}"


@dataclass(frozen=True)
class ReconcileSummary:
    outcome_counts: dict[str, int]
    """Checked rows by outcome: matched, unmatched and, if the options ask for reviews, review."""
    rejects: RejectsSummary
    output_path: Path


def open_reconcile_table(
    path: Path, options: TableOptions, *, mode: ModeName, verify_at: str = ""
) -> PersonTable:
    """Open a table for `reconcile_table`, with its consent column and, for a Verify, its document numbers."""
    record_fields = ("document_number", *CHECK_FIELDS) if verify_at else CHECK_FIELDS
    return PersonTable(
        path, options, require_unique_ids=False, name_required=mode != "face", record_fields=record_fields
    )


def build_job_options(
    client: Client,
    *,
    purpose: str,
    mode: ModeName,
    agencies: tuple[str, ...] = (),
    duplicates: bool = False,
    photos_only: bool = False,
    consent_reference: str = "",
    review: bool = False,
    verify_at: str | None = None,
    findings: bool = False,
    case_reference: str = "",
) -> ReconcileJobOptions:
    """Resolve the options that depend on the caller's agency.

    `duplicates` searches the caller's own gallery for records with other ids. If `agencies` names only the
    caller, the record with the row's own id can match too.
    """
    caller = client.status().agency
    return ReconcileJobOptions(
        purpose=purpose,
        agencies=(caller,) if duplicates else agencies,
        mode=mode,
        photos_only=photos_only,
        consent_reference=consent_reference,
        review=review,
        verify_at=verify_at or "",
        findings=findings,
        include_own_record={normalize_identifier(name, "agency") for name in agencies} == {caller},
        case_reference=case_reference,
    )


def reconcile_table(
    client: Client,
    table: PersonTable,
    options: ReconcileJobOptions,
    output_path: Path | None = None,
    *,
    rejects_path: Path | None = None,
    on_row: RowCallback | None = None,
) -> ReconcileSummary:
    """Check every row, and write the results to `output_path`. Call `on_row` after each row.

    A journal exists beside `output_path` until the last row is written. If an interrupted run left one, its
    results are reused.
    """
    output_path = output_path or derive_output_path(table.path, "reconciled")
    outcome_counts = {"matched": 0, "unmatched": 0} | ({"review": 0} if options.review else {})
    with (
        RejectsWriter(table, rejects_path) as rejects,
        # Closing releases the journal's lock at once if `on_row` raises.
        closing(_write_results(client, table, options, output_path)) as results,
    ):
        for row, reconciled in results:
            if reconciled.error:
                rejects.add_row(row, reconciled.error)
            else:
                outcome_counts[_COUNT_KEYS_BY_OUTCOME[reconciled.result.outcome]] += 1
            if on_row:
                on_row(row, reconciled.error)
    return ReconcileSummary(outcome_counts, rejects.summary, output_path)


def _write_results(
    client: Client, table: PersonTable, options: ReconcileJobOptions, output_path: Path
) -> Generator[tuple[TableRow, Reconciled], None, None]:
    """Yield each row with its result, after writing that result to `output_path`."""
    label = options.build_journal_label(client.status().agency)
    headings = _list_output_headings(table, options)
    with open_resumable_output(
        output_path, table.path, headings, lambda path: ReconcileJournal(path, label), ".unfinished"
    ) as (journal, write_row):
        for row, reconciled in _reconcile_rows(client, journal, options, table):
            cells = {
                "row": row.number,
                "id": escape_formula(row.id),
                "document_number": escape_formula(row.document_number),
                **_build_result_cells(reconciled, options.mode),
            }
            write_row({heading: cells.get(heading) for heading in headings})
            yield row, reconciled


def _list_output_headings(table: PersonTable, options: ReconcileJobOptions) -> list[str]:
    headings = list(OUTPUT_HEADINGS)
    if options.findings:
        headings += Findings.DESCRIPTOR.fields_by_name
    elif options.verify_at:
        headings.append("record_status")
    if "document_number" in table.header.columns:
        headings.append("document_number")
    return [*headings, "case"] if options.review else headings


def _reconcile_rows(
    client: Client, journal: ReconcileJournal, options: ReconcileJobOptions, table: PersonTable
) -> Iterator[tuple[TableRow, Reconciled]]:
    in_flight_requests: deque[ReconcileRow] = deque()

    def prepare_row(row: TableRow) -> ReconcileRow | Reconciled:
        record = build_record(row)
        if isinstance(record, FedidError):
            return Reconciled(row.id, record)
        # Otherwise a policy that requires consent would stop the whole run at this row.
        if "consent" in table.header.columns and not (row.consent_reference or options.consent_reference):
            message = "The row has no consent reference. Add one, or give --consent for such rows."
            return Reconciled(row.id, FedidError(Reason.CONSENT_REQUIRED, message, "consent"))
        # The node refuses a document that has expired, or that contradicts the row's other cells.
        record.person.document = row.document
        request = ReconcileRow(record, row.consent_reference, row.document_number, row.case_reference)
        if (reconciled := journal.get_result(request)) is not None:
            return reconciled
        in_flight_requests.append(request)
        return request

    def send_requests(requests: Iterable[ReconcileRow]) -> Iterator[Reconciled]:
        for reconciled in client.reconcile(
            requests, **asdict(options), idempotency_key=journal.idempotency_key
        ):
            request = in_flight_requests.popleft()
            if not reconciled.error:
                journal.store_result(request, reconciled)
            yield reconciled

    return send_rows(table, prepare_row, send_requests)


def _format_id_list(ids: Iterable[str]) -> str:
    """Join `ids` with semicolons. An id that contains a semicolon or a quote is quoted as in CSV."""
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=";").writerow(ids)
    return buffer.getvalue().removesuffix("\r\n")


def _build_result_cells(reconciled: Reconciled, mode: ModeName) -> dict[str, str]:
    if reconciled.error:
        return {
            "result": "error",
            "reason": reconciled.error.reason.name,
            "message": escape_formula(reconciled.error.message),
        }
    return {
        "result": reconciled.result.outcome,
        "duplicate_ids": escape_formula(_format_id_list(reconciled.duplicate_ids)),
        "mode": mode,
        "receipt_id": reconciled.result.receipt_id,
        "receipt": base64.b64encode(reconciled.result.receipt.SerializeToString()).decode(),
        "case": str(reconciled.result.case_number or ""),
        # Only a valid record matches a Verify. Any other status is in the findings.
        "record_status": "valid" if reconciled.result.match else "",
        **reconciled.result.findings,
    }
