"""The commands for the audit log, usage counts and receipts. Verification needs only the public key."""

import math
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated

import typer

from fedid import FedidError, Person, Reason
from fedid.client.operations import OperationName
from fedid.serialization import describe_check, format_utc_time
from fedid_cli.agency_client import open_agency_client
from fedid_cli.options.agency import AgencyDirectoryOption
from fedid_cli.options.groups import add_option_groups
from fedid_cli.options.party import OperatorDirectoryOption
from fedid_cli.options.person import parse_person_options
from fedid_cli.rendering.output import JsonOption, print_json, print_output

app = typer.Typer()
audit_app = typer.Typer(help="The authority's audit log.", no_args_is_help=True)
receipt_app = typer.Typer(help="Signed answers.", no_args_is_help=True)
app.add_typer(audit_app, name="audit")
app.add_typer(receipt_app, name="receipt")

PublicKeyOption = Annotated[
    Path,
    typer.Option(metavar="FILE", help="The authority's key: DIR/authority.pub, or from `fedid keys public`."),
]
SinceOption = Annotated[datetime | None, typer.Option(help="In UTC.")]
UntilOption = Annotated[datetime | None, typer.Option(help="In UTC, exclusive.")]


@audit_app.command()
def export(
    log_path: Annotated[Path, typer.Argument(metavar="FILE")], operator_directory: OperatorDirectoryOption
) -> None:
    """Write the log to FILE, and a signed checkpoint of it to FILE.checkpoint."""
    from fedid_cli.operator_client import export_audit_log

    export_audit_log(operator_directory, log_path)
    print(
        f"Wrote {log_path} and {log_path}.checkpoint. "
        "Keep the checkpoint where the authority can't change it."
    )


@audit_app.command("verify")
def verify_audit_log(
    log_path: Annotated[
        Path, typer.Argument(metavar="FILE", help="An export, or the authority's audit.jsonl.")
    ],
    key: PublicKeyOption,
    checkpoint: Annotated[Path | None, typer.Option(metavar="FILE", help="From any earlier export.")] = None,
) -> None:
    """Detect an edited, removed or reordered entry. With a checkpoint, also detect a truncated log."""
    from fedid.receipts import read_public_key, read_signed_statements
    from fedid.signatures import verify_message
    from fedid.v1.federation_pb2 import AuditCheckpoint
    from fedid_core.storage import audit

    public_key, verified_checkpoint = read_public_key(key), None
    if checkpoint:
        statements, _ = read_signed_statements(checkpoint)
        verified_checkpoint = verify_message(public_key, statements[0], AuditCheckpoint)
    with log_path.open("rb") as lines:
        entry_count = audit.verify_log(public_key, lines, verified_checkpoint)
    caveat = "" if verified_checkpoint else " Only --checkpoint can show that none follow."
    print(f"{entry_count:,} entries are intact.{caveat}")


@audit_app.command("list")
def list_checks(
    agency_directory: AgencyDirectoryOption,
    made: Annotated[
        bool, typer.Option("--made", help="List the checks that your agency made instead, and who made each.")
    ] = False,
    id: Annotated[
        str | None,
        typer.Option(
            help="Only the Verifies that named this record of yours. It needs a grant, and is audited."
        ),
    ] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    operation: Annotated[OperationName | None, typer.Option()] = None,
    purpose: Annotated[str, typer.Option()] = "",
    agency: Annotated[str, typer.Option(help="The other side of the check.")] = "",
    as_json: JsonOption = False,
) -> None:
    """List the checks that were made against your gallery. It never shows an answer."""
    start, end = (_to_unix_seconds(time) if time else 0 for time in (since, until))
    with open_agency_client(agency_directory) as client:
        checks = client.list_checks(
            start, until=end, made=made, id=id, operation=operation, purpose=purpose, agency=agency
        )
        if as_json:
            rows = [
                {
                    "id": check.receipt_id,
                    **describe_check(check),
                    **({"agencies": list(check.agencies), "actor": check.actor} if made else {}),
                }
                for check in checks
            ]
            print_json({"checks": rows})
        else:
            for check in checks:
                columns = [check.receipt_id, *describe_check(check).values(), *check.agencies]
                actor = f"  by {check.actor}" if check.actor else ""
                print_output("  ".join(column or "-" for column in columns) + actor)


@app.command()
def usage(
    log_path: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="An exported audit log.")] = None,
    operator_directory: Annotated[
        Path | None, typer.Option("--as", metavar="DIR/operator", help="Or ask the authority for its log.")
    ] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Count checks and refusals by the agency that asked, the operation and the purpose."""
    from fedid_authority.audit import usage_counts
    from fedid_cli.operator_client import stream_audit_log_lines
    from fedid_cli.rendering import usage_report

    if as_csv and as_json:
        raise FedidError(Reason.FIELD_INVALID, "Choose one of --csv and --json.")
    if since and until and since >= until:
        raise FedidError(
            Reason.FIELD_INVALID, "--until must be after --since, since it is left out.", "until"
        )
    source = log_path or operator_directory
    if source is None or (log_path and operator_directory):
        raise FedidError(
            Reason.FIELD_INVALID, "Give either an exported log, or --as the operator's directory."
        )
    lines = (
        stream_audit_log_lines(source) if operator_directory or source.is_dir() else _read_log_lines(source)
    )
    rows = usage_counts.count_usage(
        lines, _to_unix_seconds(since) if since else 0, _to_unix_seconds(until) if until else math.inf
    )
    if as_json:
        start, end = (time and format_utc_time(_to_unix_seconds(time)) for time in (since, until))
        print_json({"since": start, "until": end, "usage": rows, "total": usage_counts.compute_totals(rows)})
    elif as_csv:
        usage_report.print_csv(rows)
    else:
        print_output(*usage_report.format_table(rows))


def _read_log_lines(log_path: Path) -> Iterator[bytes]:
    with log_path.open("rb") as file:
        yield from file


def _to_unix_seconds(utc_datetime: datetime) -> int:
    return int(utc_datetime.replace(tzinfo=timezone.utc).timestamp())


@receipt_app.command("verify")
@add_option_groups(person=parse_person_options)
def verify_receipt(
    receipt_path: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="A check's or a delete's --json, a row's receipt, or a case's reply."
        ),
    ],
    key: PublicKeyOption,
    person: Person,
    id: Annotated[str | None, typer.Option(help="The id that was verified, reconciled or deleted.")] = None,
    document_number: Annotated[
        str | None, typer.Option(help="In place of --id: the document number that was verified.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Check a receipt offline, and show what it says. Given a person, exits 0 only if it is theirs."""
    from fedid import receipts

    fields = receipts.verify_receipt_file(
        receipt_path,
        receipts.read_public_key(key),
        person if person.ByteSize() else None,
        id,
        document_number=document_number,
    )
    if as_json:
        print_json(fields)
    else:
        print_output("The signature is valid.", *(f"{name:19}{value}" for name, value in fields.items()))
