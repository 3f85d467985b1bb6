"""Prints the column mapping, the progress and the totals of the commands that read a file of people."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from fedid import FedidError
from fedid_cli.rendering.output import create_progress_bar, print_diagnostic, print_json, print_output

# The table modules load the models' libraries, which would slow the start of every other command.
if TYPE_CHECKING:
    from fedid_ingest.answer_file import SavedAnswer
    from fedid_ingest.enrollment import EnrollmentSummary
    from fedid_ingest.recheck import RecheckSummary
    from fedid_ingest.reconciliation import ReconcileSummary
    from fedid_ingest.rejects import RejectsSummary
    from fedid_ingest.tables import PersonTable, TableOptions, TableRow

_MAX_PRINTED_HEADINGS = 40
_MAX_PRINTED_SKIPPED_ROWS = 20
_MAX_PRINTED_REJECTED_ROWS = 10
_MAX_PRINTED_IDS = 20


def open_and_describe_table(
    path: Path, options: "TableOptions", *, require_unique_ids: bool, name_required: bool = True
) -> "PersonTable":
    from fedid_ingest.tables import PersonTable

    table = PersonTable(path, options, require_unique_ids=require_unique_ids, name_required=name_required)
    print_table_description(table)
    return table


def print_table_description(table: "PersonTable") -> None:
    """Print the column mapping, so that the user notices a column that is not used."""
    mappings = ", ".join(f"{field}={heading}" for field, heading in table.list_used_headings())
    print_diagnostic(f"Columns: {mappings}.")
    if unused_headings := table.list_unused_headings():
        headings = _join_truncated(unused_headings, _MAX_PRINTED_HEADINGS)
        print_diagnostic(f"Not used: {headings}. To use one, add --map FIELD=COLUMN.")
    if table.skipped_row_numbers:
        numbers = _join_truncated(sorted(table.skipped_row_numbers), _MAX_PRINTED_SKIPPED_ROWS)
        print_diagnostic(f"Rows skipped as totals, footers, tags or repeated headers: {numbers}.")
    if table.header.is_status_only:
        print_diagnostic("No names are read, so only enrolled records' statuses, dates and numbers change.")


@contextmanager
def report_row_progress(
    description: str, row_count: int
) -> Iterator[Callable[["TableRow | SavedAnswer", FedidError | None], None]]:
    """Yield a callback that advances a progress bar, and prints the errors of the first rejected rows."""
    rejected_count = 0

    def report_row(row: "TableRow | SavedAnswer", error: FedidError | None) -> None:
        nonlocal rejected_count
        if error is not None:
            rejected_count += 1
            if rejected_count <= _MAX_PRINTED_REJECTED_ROWS:
                print_diagnostic(f"Row {row.number}: {error} [{error.reason.name}]")
        progress_bar.advance(task_id)

    with create_progress_bar() as progress_bar:
        task_id = progress_bar.add_task(description, total=row_count)
        yield report_row


def print_enrollment_summary(summary: "EnrollmentSummary", as_json: bool) -> None:
    ids_by_outcome = {"photo_removed": summary.photo_removed_ids}
    if summary.sync:
        ids_by_outcome |= {"deleted": summary.sync.deleted_ids, "kept_for_cases": summary.sync.retained_ids}
    counts = summary.outcome_counts | {outcome: len(ids) for outcome, ids in ids_by_outcome.items()}
    if as_json:
        id_lists = {f"{outcome}_ids": ids for outcome, ids in ids_by_outcome.items()}
        print_json(
            {
                **_serialize_totals(counts, summary.rejects),
                **id_lists,
                "dry_run": summary.dry_run,
                "status_applied_to_rejected": summary.rejected_status_count,
            }
        )
    else:
        print(_format_totals(counts, summary.rejects))
    _print_reject_reasons(summary.rejects)
    for outcome, ids in ids_by_outcome.items():
        if ids and not as_json:
            suffix = ", and more that --json lists" if len(ids) > _MAX_PRINTED_IDS else ""
            print_output(f"{outcome.replace('_', ' ')}: {', '.join(ids[:_MAX_PRINTED_IDS])}{suffix}")
    for notice in summary.notices:
        print_diagnostic(notice)
    if summary.sync and summary.sync.warning:
        print_diagnostic(summary.sync.warning)
    if summary.dry_run:
        print_diagnostic("This was a dry run, which changed no record.")


def print_reconcile_summary(summary: "ReconcileSummary", as_json: bool) -> None:
    if as_json:
        totals = _serialize_totals(summary.outcome_counts, summary.rejects)
        print_json({**totals, "out": str(summary.output_path)})
    else:
        totals_text = _format_totals(summary.outcome_counts, summary.rejects)
        print(f"{totals_text}. The answers are in {summary.output_path}")
    _print_reject_reasons(summary.rejects)


def print_recheck_summary(summary: "RecheckSummary", as_json: bool) -> None:
    counts = summary.status_counts | {
        "skipped": summary.skipped_count,
        "failed": summary.reason_counts.total(),
    }
    if as_json:
        print_json({**counts, "reasons": summary.reason_counts, "out": str(summary.output_path)})
    else:
        totals = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items())
        print_output(f"{totals}. The statuses are in {summary.output_path}")
    if summary.skipped_count:
        print_diagnostic("An answer is skipped if its person didn't match a record, since it names none.")


def _serialize_totals(outcome_counts: dict[str, int], rejects: "RejectsSummary") -> dict[str, object]:
    return {
        **outcome_counts,
        "rejected": rejects.row_count,
        "reasons": rejects.reason_counts,
        "rejects_file": rejects.path and str(rejects.path),
    }


def _format_totals(outcome_counts: dict[str, int], rejects: "RejectsSummary") -> str:
    counts = outcome_counts | {"rejected": rejects.row_count}
    return ", ".join(f"{count} {outcome.replace('_', ' ')}" for outcome, count in counts.items())


def _print_reject_reasons(rejects: "RejectsSummary") -> None:
    if rejects.path:
        reasons = ", ".join(f"{count} {reason}" for reason, count in rejects.reason_counts.most_common())
        print_diagnostic(f"Rejected: {reasons}. Correct {rejects.path}, then give it to the same command.")


def _join_truncated(items: list[str] | list[int], max_count: int) -> str:
    suffix = f" and {len(items) - max_count:,} more" if len(items) > max_count else ""
    return ", ".join(map(str, items[:max_count])) + suffix
