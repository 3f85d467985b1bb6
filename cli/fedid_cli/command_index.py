"""The top-level commands. A command's module is imported only to run it, so that `fedid` starts quickly."""

from functools import cache
from importlib import import_module

import typer

# Maps each section of `fedid --help` to its commands: the name, the module in `commands`, and a summary.
COMMANDS_BY_SECTION = {
    "Trying it out": (
        ("demo", "federation", "Start a federation with synthetic people, and run encrypted checks."),
        ("init", "federation", "Write a whole federation on this machine, for trials."),
        ("onboard", "federation", "Add an agency to a trial federation."),
        ("up", "federation", "Run every party of a federation."),
    ),
    "Checking people": (
        ("verify", "checks", "Is this the person behind one valid record?"),
        ("search", "checks", "Is this person known to any agency?"),
        ("identify", "checks", "Which of the agency's records are this person's?"),
        ("resolve", "checks", "Turn this agency's references into its record ids."),
        ("reconcile", "checks", "Check every person in a file."),
        ("recheck", "recheck", "Get today's status of the records that earlier Verifies matched."),
        ("console", "console", "Serve the web console for an agency's staff."),
    ),
    "An agency's records and staff": (
        ("enroll", "records", "Add or update the people in a file."),
        ("records", "records", "List the ids that are enrolled."),
        ("delete", "records", "Delete records."),
        ("duplicates", "fraud", "Find duplicates, aliases and impostors among the agency's records."),
        ("cases", "fraud", "Reviews and suspected fraud, and the decisions on them."),
        ("staff", "staff", "The agency's staff and their roles."),
    ),
    "Evidence": (
        ("receipt", "audit", "Verify signed answers."),
        ("activity", "staff", "List who did what at the agency's node."),
        ("audit", "audit", "The authority's audit log."),
        ("usage", "audit", "Count checks and refusals."),
    ),
    "Running a federation": (
        ("join", "join", "Found or join a federation."),
        ("serve", "federation", "Run one party."),
        ("status", "administration", "Show every party, gallery, quota and certificate."),
        ("policy", "policy", "Who may ask what of whom."),
        ("rules", "rules", "What counts as a match."),
        ("keys", "administration", "CKKS keys, certificates and the authority's signing key."),
        ("revoke", "administration", "Revoke an agency or one certificate."),
        ("reinstate", "administration", "Undo a revocation."),
        ("migrate", "administration", "Change the federation's model while it runs."),
        ("backup", "federation", "Copy a party's data to a tar file while it runs."),
        ("restore", "federation", "Replace a stopped party's data with a backup."),
        ("recover", "records", "Bring a restored node back into service."),
    ),
    "Models": (
        ("models", "models", "Get, train and calibrate models."),
        ("dataset", "models", "Generate synthetic names, addresses and birth dates."),
        ("train", "models", "Fit a new bundle's heads on frozen encoders."),
        ("calibrate", "models", "Set a bundle's thresholds."),
        ("evaluate", "models", "Measure a bundle's error rates."),
    ),
}
MODULE_BY_COMMAND = {name: module for rows in COMMANDS_BY_SECTION.values() for name, module, _ in rows}


def load_app(arguments: list[str]) -> typer.Typer:
    """Return an app that has the command in `arguments`, or else one that only lists the commands."""
    command_name = next((argument for argument in arguments if argument != "--"), "")
    return _build_app(MODULE_BY_COMMAND.get(command_name))


@cache
def _build_app(module_name: str | None) -> typer.Typer:
    app = typer.Typer(
        help="Identity matching between agencies, under encryption.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    if module_name:
        app.add_typer(import_module(f"fedid_cli.commands.{module_name}").app)
    else:
        for section, rows in COMMANDS_BY_SECTION.items():
            for name, _, summary in rows:
                app.command(name, help=summary, rich_help_panel=section)(lambda: None)
    return app
