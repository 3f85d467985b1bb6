"""The text and JSON forms of fraud cases."""

from collections.abc import Sequence
from typing import Any

import typer

from fedid import Case
from fedid.v1.agency_pb2 import ListCasesResponse
from fedid_cli.rendering.output import print_diagnostic, print_json, print_output
from fedid_ingest.case_records import serialize_case


def format_case_summary(case: Case) -> str:
    fields = serialize_case(case)
    parts = (
        f"case {case.number}",
        fields.get("decision", fields["state"]),
        fields.get("kind", "(its record was deleted)"),
        " and ".join(case.ids),
        "strength" in fields and f"strength {case.strength:.2f}",
        "caller" in fields and f"asked by {case.lead.caller} for {case.lead.purpose}",
        "operation" in fields and f"{fields['operation']} at {', '.join(case.check.agencies)}",
        case.check.case_reference,
        case.fraudulent_ids and f"fraudulent: {' and '.join(case.fraudulent_ids)}",
        case.confirmation_requested_by and not case.closed and "needs a second confirmation",
        case.sent_reply and f"replied {fields['sent_reply']}",
        case.replies and _format_value("replies", fields["replies"]),
    )
    return "  ".join(str(part) for part in parts if part)


def _format_value(name: str, value: Any) -> str:
    if name == "replies":
        return ", ".join(f"{reply['agency']} replied {reply['reply']}" for reply in value)
    if name == "findings":
        return ", ".join(f"{field}: {finding}" for field, finding in value.items())
    return ", ".join(value) if isinstance(value, list) else str(value).replace("\n", " / ")


def print_case(case: Case, as_json: bool) -> None:
    fields = serialize_case(case)
    if as_json:
        print_json(fields)
        return
    values = {name: text for name, value in fields.items() if (text := _format_value(name, value))}
    name_width = max(map(len, values)) + 2
    print_output(*(f"{name:{name_width}}{text}" for name, text in values.items()))


def print_case_list(cases: Sequence[Case], as_json: bool, **page_fields: object) -> None:
    if as_json:
        print_json({"cases": list(map(serialize_case, cases)), **page_fields})
    else:
        print_output(*list(map(format_case_summary, cases)) or ["There are none."])


def print_case_page(page: ListCasesResponse, as_json: bool) -> None:
    print_case_list(page.cases, as_json, next_page_token=page.next_page_token, total=page.total)
    if page.next_page_token:
        print_diagnostic(f"{page.total:,} cases in all. For more, add --page-token {page.next_page_token}.")


def prompt_for_fraudulent_ids(case: Case) -> list[str]:
    """Ask about each of the case's records. The defaults are a first confirmation's answers."""
    return [
        record_id
        for record_id in case.ids
        if typer.confirm(
            f"Give the record {record_id!r} the status fraud?", record_id in case.fraudulent_ids, err=True
        )
    ]


def print_duplicate_groups(groups: Sequence[Sequence[Case]], compared_count: int, as_json: bool) -> None:
    if as_json:
        pairs = [
            {
                "ids": list(case.ids),
                "kind": serialize_case(case)["kind"],
                "strength": case.strength,
                "case": case.number,
                "group": group_number,
            }
            for group_number, group in enumerate(groups, 1)
            for case in group
        ]
        print_json({"pairs": sorted(pairs, key=lambda pair: -pair["strength"]), "compared": compared_count})
        return
    for group in groups:
        print_output(
            ", ".join(sorted({record_id for case in group for record_id in case.ids})),
            *(f"  {format_case_summary(case)}" for case in group),
        )
    print_output(f"{sum(map(len, groups)):,} open pairs. {compared_count:,} records were new or changed.")
