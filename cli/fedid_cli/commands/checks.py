"""The commands that run checks: search, verify, identify, resolve and reconcile."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypedDict

import typer

from fedid import FedidError, ModeName, Person, Reason, Reference
from fedid_cli.agency_client import open_agency_client
from fedid_cli.options.agency import AgencyDirectoryOption, RejectsOption, TableArgument, parse_table_options
from fedid_cli.options.groups import add_option_groups
from fedid_cli.options.person import parse_person_options
from fedid_cli.rendering import check_results
from fedid_cli.rendering.file_reports import (
    print_reconcile_summary,
    print_table_description,
    report_row_progress,
)
from fedid_cli.rendering.output import (
    EXIT_ERROR,
    JsonOption,
    print_diagnostic,
    print_json,
    print_output,
)

if TYPE_CHECKING:
    from fedid_ingest.tables import TableOptions

app = typer.Typer()

PhotosOnlyOption = Annotated[
    bool, typer.Option("--photos-only", help='Accept a "no match" that skipped records without a photo.')
]
AgenciesOption = Annotated[
    list[str] | None,
    typer.Option("--in", metavar="AGENCY,...", help="The agencies to ask, such as dmv,passport."),
]
FindingsOption = Annotated[
    bool,
    typer.Option(
        "--findings",
        help="Say whether each field agrees, is close, differs or is missing, and the record's status.",
    ),
]
IdempotencyKeyOption = Annotated[
    str, typer.Option(help="A repeat with this key gets the first answer and is charged once.")
]


class CheckArguments(TypedDict):
    """The keyword arguments that all of the client's check methods take."""

    purpose: str
    mode: ModeName
    review: bool
    consent_reference: str
    case_reference: str


def parse_check_options(
    purpose: Annotated[str, typer.Option(help="One that the policy lists, such as kyc.")],
    mode: Annotated[ModeName, typer.Option(case_sensitive=False, help="What to compare.")] = "score",
    review: Annotated[
        bool,
        typer.Option(
            "--review", help='Allow a third outcome, "review", for results that need a manual check.'
        ),
    ] = False,
    consent: Annotated[
        str, typer.Option(help="Where the person's consent is filed, if the policy asks.")
    ] = "",
    case_reference: Annotated[
        str,
        typer.Option(
            help="Your own reference, such as an application number, for the case that a review opens. "
            "It must hold no personal data."
        ),
    ] = "",
) -> CheckArguments:
    return CheckArguments(
        purpose=purpose, mode=mode, review=review, consent_reference=consent, case_reference=case_reference
    )


@app.command()
@add_option_groups(person=parse_person_options, check_arguments=parse_check_options)
def search(
    agency_directory: AgencyDirectoryOption,
    person: Person,
    check_arguments: CheckArguments,
    agencies: AgenciesOption = None,
    photos_only: PhotosOnlyOption = False,
    idempotency_key: IdempotencyKeyOption = "",
    as_json: JsonOption = False,
) -> None:
    """Is this person known to any agency? Exits 0 for a match, 1 for none, 2 for an error, 3 to review."""
    with open_agency_client(agency_directory) as client:
        result = client.search(
            person,
            agencies=_parse_agency_names(agencies),
            photos_only=photos_only,
            idempotency_key=idempotency_key,
            **check_arguments,
        )
        check_results.print_result(result, as_json)
    raise check_results.build_exit_exception(result)


@app.command()
@add_option_groups(person=parse_person_options, check_arguments=parse_check_options)
def verify(
    agency_directory: AgencyDirectoryOption,
    at: Annotated[str, typer.Option(metavar="AGENCY", help="The agency that holds the record.")],
    person: Person,
    check_arguments: CheckArguments,
    id: Annotated[str, typer.Option(help="The record's id there.")] = "",
    document_number: Annotated[
        str,
        typer.Option(help="In place of --id: the number on the document. --document alone supplies it too."),
    ] = "",
    findings: FindingsOption = False,
    idempotency_key: IdempotencyKeyOption = "",
    as_json: JsonOption = False,
) -> None:
    """Is this the person behind one record that is valid today? Exits as search does."""
    if not (id or document_number or person.document):
        raise FedidError(
            Reason.FIELD_MISSING, "Name the record with --id, --document-number or --document.", "id"
        )
    with open_agency_client(agency_directory) as client:
        result = client.verify(
            person,
            agency=at,
            id=id,
            document_number=document_number,
            findings=findings,
            idempotency_key=idempotency_key,
            **check_arguments,
        )
        check_results.print_result(result, as_json, "Verified", "Not verified")
    raise check_results.build_exit_exception(result)


@app.command()
@add_option_groups(person=parse_person_options, check_arguments=parse_check_options)
def identify(
    agency_directory: AgencyDirectoryOption,
    person: Person,
    check_arguments: CheckArguments,
    agencies: AgenciesOption = None,
    photos_only: PhotosOnlyOption = False,
    idempotency_key: IdempotencyKeyOption = "",
    as_json: JsonOption = False,
) -> None:
    """Which of the agency's records are this person's? Prints references, and exits as search does."""
    with open_agency_client(agency_directory) as client:
        result = client.identify(
            person,
            agencies=_parse_agency_names(agencies),
            photos_only=photos_only,
            idempotency_key=idempotency_key,
            **check_arguments,
        )
        check_results.print_result(result, as_json, with_references=True)
    raise check_results.build_exit_exception(result)


@app.command()
def resolve(
    agency_directory: AgencyDirectoryOption,
    references: Annotated[list[str], typer.Argument(metavar="REFERENCE...", help="As identify prints them.")],
    as_json: JsonOption = False,
) -> None:
    """Turn this agency's references into its record ids. Exits 2 if a record has changed or gone."""
    with open_agency_client(agency_directory) as client:
        ids = client.resolve([_parse_reference(text) for text in references])
        if as_json:
            print_json({"ids": [record_id or None for record_id in ids]})
        else:
            for text, record_id in zip(references, ids, strict=True):
                print_output(
                    f"{text}\t{record_id or '(no such record: it may have been changed or deleted)'}"
                )
    if not all(ids):
        raise typer.Exit(EXIT_ERROR)


@app.command()
@add_option_groups(check_arguments=parse_check_options, table_options=parse_table_options)
def reconcile(
    agency_directory: AgencyDirectoryOption,
    table_path: TableArgument,
    check_arguments: CheckArguments,
    table_options: "TableOptions",
    agencies: AgenciesOption = None,
    duplicates: Annotated[
        bool, typer.Option("--duplicates", help="Look among this agency's own records, under other ids.")
    ] = False,
    verify_at: Annotated[
        str | None,
        typer.Option(
            metavar="AGENCY",
            help="Verify each row against its document number, or else its id, at this agency.",
        ),
    ] = None,
    findings: FindingsOption = False,
    out: Annotated[Path | None, typer.Option(help="The answers. By default, FILE.reconciled.csv.")] = None,
    rejects: RejectsOption = None,
    photos_only: PhotosOnlyOption = False,
    as_json: JsonOption = False,
) -> None:
    """Check every person in a file against the other agencies. If interrupted, run it again to resume.

    Writes a CSV with one answer and one receipt a row. Exits 0 if every row got an answer, and 2 if not.
    """
    from fedid_ingest import reconciliation

    if duplicates + bool(agencies) + (verify_at is not None) > 1:
        raise FedidError(
            Reason.FIELD_INVALID, "Give only one of --in, --verify-at and --duplicates.", "agencies"
        )
    if verify_at is not None and not verify_at.strip():
        raise FedidError(Reason.FIELD_MISSING, "--verify-at names no agency.", "agencies")
    if findings and not verify_at:
        raise FedidError(Reason.FIELD_INVALID, "Only a Verify has findings. Add --verify-at.", "findings")
    with open_agency_client(agency_directory) as client:
        table = reconciliation.open_reconcile_table(
            table_path, table_options, mode=check_arguments["mode"], verify_at=verify_at or ""
        )
        print_table_description(table)
        job_options = reconciliation.build_job_options(
            client,
            agencies=_parse_agency_names(agencies),
            duplicates=duplicates,
            photos_only=photos_only,
            verify_at=verify_at,
            findings=findings,
            **check_arguments,
        )
        with report_row_progress("Reconciling", len(table)) as on_row:
            summary = reconciliation.reconcile_table(
                client, table, job_options, out, rejects_path=rejects, on_row=on_row
            )
        print_reconcile_summary(summary, as_json)
        if duplicates:
            print_diagnostic(
                "Among enrolled records, `fedid duplicates` also finds aliases and impostors, at no quota."
            )
    if summary.rejects.row_count:
        raise typer.Exit(EXIT_ERROR)


def _parse_agency_names(option_values: list[str] | None) -> tuple[str, ...]:
    names = tuple(name for option in option_values or () for name in option.replace(",", " ").split())
    # An empty list means every agency, so an unset shell variable must not produce one.
    if option_values and not names:
        raise FedidError(Reason.FIELD_MISSING, "--in names no agency.", "agencies")
    return names


def _parse_reference(text: str) -> Reference:
    agency, _, token = text.strip().partition(":")
    if not (agency and token and text.isascii()):
        raise FedidError(
            Reason.FIELD_INVALID, "A reference is AGENCY:TOKEN, as identify prints it.", "references"
        )
    return Reference(agency=agency, token=token)
