"""The command that upgrades a bundle's edited or recalibrated rules to the installed release."""

from pathlib import Path
from typing import Annotated

import typer

from fedid_cli.rendering.output import print_output

app = typer.Typer()
rules_app = typer.Typer(help="What counts as a match: a bundle's rules.json.", no_args_is_help=True)
app.add_typer(rules_app, name="rules")


@rules_app.command("upgrade")
def upgrade_rules_file(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="A rules.json. It is changed in place.")],
) -> None:
    """Give custom rules from an earlier release this release's Verify criteria for biographic details."""
    from fedid_core.rules import rules_files

    if backup_path := rules_files.upgrade_rules_file(path):
        print_output(
            f"Upgraded {path}. Verify has this release's thresholds for details, reviews and findings.",
            f"The rules for searches are unchanged. The earlier file is {backup_path}.",
        )
    else:
        print_output(f"{path} needs no upgrade.")
