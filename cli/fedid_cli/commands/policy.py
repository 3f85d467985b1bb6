"""The command that validates and tests a policy file before it is installed at the authority."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fedid import FedidError, ModeName, Reason
from fedid.client.operations import OperationName
from fedid_cli.options.groups import add_option_groups
from fedid_cli.rendering.output import EXIT_ERROR, JsonOption, print_json, print_output

if TYPE_CHECKING:
    from fedid_authority.trust.policy import AccessRequest, Policy

app = typer.Typer()
policy_app = typer.Typer(help="Who may ask what of whom.", no_args_is_help=True)
app.add_typer(policy_app, name="policy")


def _build_check_option(help_text: str, *option_names: str) -> Any:
    return typer.Option(*option_names, help=help_text, rich_help_panel="A check to explain")


def parse_permission_options(
    caller: Annotated[str | None, _build_check_option("The agency that asks.")] = None,
    operation: Annotated[OperationName | None, _build_check_option("What it asks.")] = None,
    purpose: Annotated[str | None, _build_check_option("Why it asks.")] = None,
    at: Annotated[
        list[str] | None, _build_check_option("The agency asked. Repeat it. By default all that may be.")
    ] = None,
    mode: Annotated[ModeName | None, _build_check_option("By default score.")] = None,
    consent: Annotated[bool, _build_check_option("It brings a consent reference.", "--consent")] = False,
    review: Annotated[bool, _build_check_option("It asks for a review.", "--review")] = False,
    findings: Annotated[bool, _build_check_option("It asks for findings.", "--findings")] = False,
) -> "tuple[AccessRequest, list[str]] | None":
    from fedid_authority.trust.policy import AccessRequest
    from fedid_core.rules.schema import Mode

    if not any((caller, operation, purpose, at, mode, consent, review, findings)):
        return None
    if not (caller and operation and purpose):
        raise FedidError(Reason.FIELD_MISSING, "A check needs --caller, --operation and --purpose.")
    targets = sorted(set(at or ()))
    if operation == "verify" and len(targets) != 1:
        raise FedidError(Reason.FIELD_INVALID, "A Verify asks one agency. Name it with --at.", "at")
    if findings and operation != "verify":
        raise FedidError(Reason.FIELD_INVALID, "Only a Verify has findings.", "findings")
    if review and operation == "recheck":
        raise FedidError(Reason.FIELD_INVALID, "A recheck has no review.", "review")
    return AccessRequest(
        caller, operation, Mode(mode or "score"), purpose, consent, review, findings
    ), targets


@policy_app.command()
@add_option_groups(permission_request=parse_permission_options)
def check(
    policy_path: Annotated[Path, typer.Argument(metavar="FILE")],
    permission_request: "tuple[AccessRequest, list[str]] | None",
    against: Annotated[
        Path | None, typer.Option(metavar="LIVE", help="Show what FILE changes from this policy.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Validate a policy, compare it with the live one, or explain a check. Exits 2 if that is refused."""
    from fedid_authority.policy import explanation, policy_diff
    from fedid_cli.rendering import policy_reports

    policy = _read_policy_file(policy_path)
    changes = policy_diff.compare_policies(_read_policy_file(against), policy) if against else None
    decision = explanation.explain_decision(policy, *permission_request) if permission_request else None
    if as_json:
        parts = {"changes": changes, "check": decision}
        print_json({"valid": True} | {name: asdict(part) for name, part in parts.items() if part})
    else:
        print_output(
            f"{policy_path} is valid. Agencies: {len(policy.agencies)}. Grants: {len(policy.allow)}."
        )
        if changes:
            print_output("", *policy_reports.format_diff(changes))
        if decision:
            print_output("", *policy_reports.format_explanation(decision))
    if decision and not decision.allowed:
        raise typer.Exit(EXIT_ERROR)


def _read_policy_file(path: Path) -> "Policy":
    """Parse the file as the authority does. Errors name `path`, since the command may read two files."""
    from fedid_authority.policy.config_loader import read_policy

    try:
        return read_policy(path)
    except FedidError as error:
        raise FedidError(error.reason, f"{path}: {error.message}") from None
