"""The printed form and the exit status of a check's result."""

import typer

from fedid import Result
from fedid.serialization import format_mode, format_reference, serialize_result
from fedid_cli.rendering.output import EXIT_NO_MATCH, EXIT_REVIEW, print_json, print_output

_EXIT_CODES = {"match": 0, "no_match": EXIT_NO_MATCH, "review": EXIT_REVIEW}
_LEAD_DESCRIPTIONS = {
    "alias": "this face is known under another name or birth date",
    "impostor": "these details are known with another face",
}
_STATUS_DESCRIPTIONS = {
    "valid": "The record is valid.",
    "expired": "The record has expired.",
    "revoked": "The record was revoked, suspended or cancelled by its issuer.",
    "lost_or_stolen": "The record's document was reported lost or stolen.",
    "deceased": "The record says that its holder is deceased.",
    "fraud": "The record's issuer has confirmed it as fraud.",
    "withheld": "The record's status is withheld: it is given only if the person matches the record.",
}


def print_result(
    result: Result,
    is_json_output: bool,
    match_label: str = "Match",
    no_match_label: str = "No match",
    *,
    with_references: bool = False,
) -> None:
    if is_json_output:
        print_json(serialize_result(result, with_references=with_references))
        return
    if lead := _LEAD_DESCRIPTIONS.get(format_mode(result.mode)):
        match_label, no_match_label = f"Lead: {lead}", "No lead"
    label = {"match": match_label, "review": "Review", "no_match": no_match_label}[result.outcome]
    print_output(
        f"{label} ({format_mode(result.mode)} mode, receipt {result.receipt_id})",
        *(f"{field:11} {finding}" for field, finding in result.findings.items() if field != "record_status"),
        *([_STATUS_DESCRIPTIONS[result.record_status]] if result.record_status else []),
        *map(format_reference, result.references),
        *(f"{format_reference(reference)} (review)" for reference in result.review_references),
    )
    if result.case_number:
        print_output(
            f"This is case {result.case_number}. See it with `fedid cases show {result.case_number}`."
        )


def build_exit_exception(result: Result) -> typer.Exit:
    return typer.Exit(_EXIT_CODES[result.outcome])
