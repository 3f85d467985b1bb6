"""The commands for fraud investigators, which docs/fraud.md describes."""

import getpass
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from fedid import CaseKind, FedidError, Reason
from fedid.enums import list_enum_names
from fedid.v1.common_pb2 import CaseReply
from fedid_cli.agency_client import open_agency_client
from fedid_cli.options.agency import AgencyDirectoryOption, parse_table_options
from fedid_cli.options.groups import add_option_groups
from fedid_cli.rendering import cases
from fedid_cli.rendering.output import (
    JsonOption,
    create_progress_bar,
    print_diagnostic,
    print_json,
    print_output,
)
from fedid_ingest import case_records
from fedid_ingest.output_files import open_owner_only, require_writable_path

if TYPE_CHECKING:
    from fedid_ingest.tables import TableOptions

app = typer.Typer()
cases_app = typer.Typer(help="Suspected fraud to investigate, and the decisions on it.", no_args_is_help=True)
app.add_typer(cases_app, name="cases")

CaseNumberArgument = Annotated[int, typer.Argument(min=1, max=2**63, metavar="NUMBER")]
IncludeClosedOption = Annotated[bool, typer.Option("--all", help="Closed cases too.")]
KindsOption = Annotated[
    list[str] | None,
    typer.Option("--kind", help=f"Only this kind: {', '.join(list_enum_names(CaseKind))}. Repeatable."),
]


@app.command()
def duplicates(agency_directory: AgencyDirectoryOption, as_json: JsonOption = False) -> None:
    """Compare the agency's own records with each other, and list the open duplicates, aliases and impostors.

    Each pair is a case. A second run looks only at what changed, and leaves out the pairs that were closed.
    """
    with open_agency_client(agency_directory) as client:
        with create_progress_bar() as bar:
            task, compared_count = bar.add_task("Comparing", total=None), 0
            for progress in client.find_duplicates():
                bar.update(task, completed=progress.done, total=progress.total)
                compared_count = progress.total
        groups = case_records.group_cases_by_person(client.list_cases())
        cases.print_duplicate_groups(groups, compared_count, as_json)


@cases_app.command("list")
def list_cases(
    agency_directory: AgencyDirectoryOption,
    include_closed: IncludeClosedOption = False,
    closed_only: Annotated[bool, typer.Option("--closed", help="Only closed cases.")] = False,
    kinds: KindsOption = None,
    query: Annotated[str, typer.Option(help="Only this receipt id, case reference or record id.")] = "",
    newest_first: Annotated[bool, typer.Option("--newest-first")] = False,
    page_size: Annotated[
        int | None, typer.Option(min=1, max=1000, help="List one page of this size.")
    ] = None,
    page_token: Annotated[str, typer.Option(help="List the page after the one that printed this.")] = "",
    as_json: JsonOption = False,
) -> None:
    """List the open cases."""
    filters: dict[str, Any] = {
        "include_closed": include_closed,
        "closed_only": closed_only,
        "kinds": kinds or (),
        "query": query,
        "newest_first": newest_first,
    }
    with open_agency_client(agency_directory) as client:
        if page_size or page_token:
            page = client.list_cases_page(**filters, page_size=page_size or 100, page_token=page_token)
            cases.print_case_page(page, as_json)
        else:
            cases.print_case_list(list(client.list_cases(**filters)), as_json)


@cases_app.command()
def show(
    agency_directory: AgencyDirectoryOption, case_number: CaseNumberArgument, as_json: JsonOption = False
) -> None:
    """Show one case."""
    with open_agency_client(agency_directory) as client:
        cases.print_case(client.get_case(case_number), as_json)


@cases_app.command()
def close(
    agency_directory: AgencyDirectoryOption,
    case_number: CaseNumberArgument,
    decision: Annotated[Literal["cleared", "confirmed"], typer.Option(case_sensitive=False)],
    note: Annotated[str, typer.Option(help="Why. It is erased with the case's records.")] = "",
    by: Annotated[
        str | None,
        typer.Option(help="Who decided, by default your login name. A staff member is always named as such."),
    ] = None,
    fraudulent_ids: Annotated[
        list[str] | None,
        typer.Option("--fraudulent", metavar="ID", help="Give this record the status fraud. Repeatable."),
    ] = None,
    no_fraudulent_record: Annotated[
        bool, typer.Option("--no-fraudulent-record", help="Confirm the case, and change no record's status.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Close a case. Its pair isn't listed again until one of the two records changes.

    If a staff member confirms it, it stays open until a second person does the same.
    """
    with open_agency_client(agency_directory) as client:
        if decision == "confirmed" and not (fraudulent_ids or no_fraudulent_record) and sys.stdin.isatty():
            fraudulent_ids = cases.prompt_for_fraudulent_ids(client.get_case(case_number))
            no_fraudulent_record = not fraudulent_ids
        case = client.close_case(
            case_number,
            decision=decision,
            note=note,
            by=by or getpass.getuser(),
            fraudulent_ids=fraudulent_ids or (),
            no_fraudulent_record=no_fraudulent_record,
        )
        cases.print_case(case, as_json)
        if not case.closed:
            print_diagnostic(f"Case {case.number} stays open until a second person confirms it.")


@cases_app.command()
def reopen(
    agency_directory: AgencyDirectoryOption, case_number: CaseNumberArgument, as_json: JsonOption = False
) -> None:
    """Withdraw a case's decision, and remove any status of fraud that it set."""
    with open_agency_client(agency_directory) as client:
        cases.print_case(client.reopen_case(case_number), as_json)


@cases_app.command()
def dispute(
    agency_directory: AgencyDirectoryOption,
    receipt_id: Annotated[str, typer.Argument(metavar="RECEIPT_ID", help="Of one of your Verifies.")],
    case_reference: Annotated[str, typer.Option(help="Your own reference, without personal data.")] = "",
    as_json: JsonOption = False,
) -> None:
    """Tell a record's owner that your customer disputes a Verify. It opens a case at both agencies."""
    with open_agency_client(agency_directory) as client:
        cases.print_case(client.dispute_check(receipt_id, case_reference=case_reference), as_json)


@cases_app.command("reply")
def send_reply(
    agency_directory: AgencyDirectoryOption,
    case_number: CaseNumberArgument,
    reply: Annotated[str, typer.Argument(help=f"One of {', '.join(list_enum_names(CaseReply))}.")],
    as_json: JsonOption = False,
) -> None:
    """Send your decision on a lead or a dispute to the agency that made the check."""
    with open_agency_client(agency_directory) as client:
        cases.print_case(client.reply_to_case(case_number, reply=reply), as_json)


@cases_app.command()
@add_option_groups(table_options=parse_table_options)
def report(
    agency_directory: AgencyDirectoryOption,
    export_paths: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="The agency's export. An older one too shows what changed."),
    ],
    table_options: "TableOptions",
    out: Annotated[Path, typer.Option(help="The page to write.")] = Path("cases.html"),
    include_closed: IncludeClosedOption = False,
    kinds: KindsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write one HTML page with each case's photos and details side by side, and the differences marked."""
    from fedid_cli.rendering.file_reports import open_and_describe_table
    from fedid_console.case_report import render_report

    require_writable_path(out, "--out")
    if out.exists() and any(export.exists() and out.samefile(export) for export in export_paths):
        raise FedidError(Reason.FIELD_INVALID, "--out names the export itself. Choose another file.")
    with open_agency_client(agency_directory) as client:
        report_cases = case_records.sort_cases_for_report(
            list(client.list_cases(include_closed=include_closed, kinds=kinds or ()))
        )
        tables = (
            open_and_describe_table(path, table_options, require_unique_ids=False) for path in export_paths
        )
        rows = case_records.find_case_rows(tables, report_cases)
        with open(out, "w", encoding="utf-8", errors="replace", opener=open_owner_only) as file:
            file.writelines(render_report(report_cases, rows))
        if as_json:
            print_json({"cases": len(report_cases), "out": str(out)})
        else:
            print_output(f"Wrote {len(report_cases):,} cases to {out}.")
        print_diagnostic(
            "The page holds photos and names, and later deletes don't reach it. Remove it when you are done."
        )
