"""Counts the checks, refusals and failures of each agency, in one pass over the audit log."""

import codecs
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from fedid.errors import FedidError, Reason
from fedid.formats import check_format
from fedid_core.storage import audit

_KEY_COLUMNS = ("agency", "operation", "purpose")
_COUNT_COLUMNS = ("checks", "unanswered", "refusals", "failures")
_NOT_RECORDED_LABEL = "(not recorded)"
"""fedid 0.1 logged refusals without their operation and purpose."""

UsageRow = dict[str, Any]


@dataclass
class _UsageCounters:
    check_count: int = 0
    unanswered_count: int = 0
    refusal_reasons: Counter[str] = field(default_factory=Counter)
    failure_reasons: Counter[str] = field(default_factory=Counter)


def count_usage(lines: Iterable[bytes], since: float, until: float) -> list[UsageRow]:
    """Return a row for each caller, operation and purpose, over the entries with since <= time < until."""
    counters_by_key: dict[tuple[str, ...], _UsageCounters] = defaultdict(_UsageCounters)
    # A check whose batch was inconclusive has two entries. It is counted once, at the time of the first.
    counters_by_unanswered_id: dict[str, _UsageCounters] = {}
    report_ids: set[tuple[str, str]] = set()
    out_of_range_counters, entry_count, line_number = _UsageCounters(), 0, 0
    try:
        for line_number, line in enumerate(lines, 1):
            if line.isspace():
                continue
            # This takes about half the time of `json.loads`, and parsing is most of the work.
            entry = from_json(line if entry_count else line.removeprefix(codecs.BOM_UTF8))
            entry_count += 1
            if entry["format"] != audit.FORMAT:
                check_format(entry["format"], audit.FORMAT, f"Line {line_number}")
            if entry["number"] != entry_count:
                raise _build_unreadable_log_error(
                    f"Line {line_number} is out of sequence (expected entry number {entry_count}), "
                    "so the counts would be wrong."
                )
            if (event := entry["event"]) not in ("check", "refused", "checks_failed"):
                continue
            is_in_range = since <= entry["time"] < until
            if event == "checks_failed":
                # A node sends a report again if it got no response.
                if is_in_range and (entry["caller"], entry["id"]) not in report_ids:
                    for group in entry["groups"]:
                        counters = counters_by_key[entry["caller"], group["operation"], group["purpose"]]
                        counters.failure_reasons[group["reason"]] += group["count"]
                report_ids.add((entry["caller"], entry["id"]))
                continue
            if event == "check" and (first_entry_counters := counters_by_unanswered_id.get(entry["id"])):
                first_entry_counters.unanswered_count -= entry["outcome"] == "answered"
                continue
            key = (
                entry["caller"],
                entry.get("operation", _NOT_RECORDED_LABEL),
                entry.get("purpose", _NOT_RECORDED_LABEL),
            )
            counters = counters_by_key[key] if is_in_range else out_of_range_counters
            if event == "refused":
                counters.refusal_reasons[entry["reason"]] += 1
                continue
            counters.check_count += entry.get("count", 1)  # A recheck's entry covers many receipts.
            if entry["outcome"] != "answered":
                counters.unanswered_count += 1
                counters_by_unanswered_id[entry["id"]] = counters
    except (ValueError, KeyError, TypeError):
        raise _build_unreadable_log_error(
            f"Line {line_number} is not a complete audit log entry in UTF-8."
        ) from None
    if not entry_count:
        raise _build_unreadable_log_error("The log is empty.")
    return sorted((_build_row(key, counters) for key, counters in counters_by_key.items()), key=_get_sort_key)


def _build_unreadable_log_error(problem: str) -> FedidError:
    return FedidError(Reason.FILE_UNREADABLE, f"{problem} Use a file from `fedid audit export` as it is.")


def _build_row(key: Sequence[str], counters: _UsageCounters) -> UsageRow:
    counts = (
        counters.check_count,
        counters.unanswered_count,
        counters.refusal_reasons.total(),
        counters.failure_reasons.total(),
    )
    cells = dict(zip((*_KEY_COLUMNS, *_COUNT_COLUMNS), (*map(str, key), *counts), strict=True))
    return cells | {
        "reasons": dict(counters.refusal_reasons.most_common()),
        "failure_reasons": dict(counters.failure_reasons.most_common()),
    }


def _get_sort_key(row: UsageRow) -> list[str]:
    return [row[name] for name in _KEY_COLUMNS]


def compute_totals(rows: Sequence[UsageRow]) -> dict[str, int]:
    return {name: sum(row[name] for row in rows) for name in _COUNT_COLUMNS}
