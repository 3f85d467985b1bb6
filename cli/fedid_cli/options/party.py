"""Arguments that the operator's commands share."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from fedid_core.settings import PartySettings

PartyKind = Literal["authority", "matcher", "agency"]

PartyArgument = Annotated[PartyKind, typer.Argument()]
FederationDirectoryArgument = Annotated[
    Path, typer.Argument(metavar="DIR", help="The federation's directory.")
]
ConfigOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The party's settings. FEDID_* variables override them.")
]
OperatorDirectoryOption = Annotated[
    Path, typer.Option("--as", metavar="DIR/operator", help="The directory with the operator's certificate.")
]


def load_party_settings(party: PartyKind, config_path: Path | None) -> "PartySettings":
    """Import only the package of `party`, since a container image has only one party's dependencies."""
    settings_class: type[PartySettings] = getattr(
        import_module(f"fedid_{party}.settings"), f"{party.title()}Settings"
    )
    return settings_class.from_file(config_path)
