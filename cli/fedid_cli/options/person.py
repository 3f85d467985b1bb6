"""The options that describe one person."""

from pathlib import Path
from typing import Annotated

import typer

from fedid import FedidError, Person, Reason
from fedid_ingest.photos import read_photo

_PERSON_HELP_PANEL = "The person"


def parse_person_options(
    name: Annotated[
        str, typer.Option(help="The whole name. Or give its two parts.", rich_help_panel=_PERSON_HELP_PANEL)
    ] = "",
    given_name: Annotated[str, typer.Option(rich_help_panel=_PERSON_HELP_PANEL)] = "",
    family_name: Annotated[str, typer.Option(rich_help_panel=_PERSON_HELP_PANEL)] = "",
    address: Annotated[str, typer.Option(help="On one line.", rich_help_panel=_PERSON_HELP_PANEL)] = "",
    dob: Annotated[
        str, typer.Option(help="Date of birth, such as 1980-03-04.", rich_help_panel=_PERSON_HELP_PANEL)
    ] = "",
    document: Annotated[
        str,
        typer.Option(
            help="A passport's MRZ, or the text of a licence's barcode.", rich_help_panel=_PERSON_HELP_PANEL
        ),
    ] = "",
    photo: Annotated[
        Path | None,
        typer.Option(
            help="An image or a PDF. Every mode but biographic needs one.", rich_help_panel=_PERSON_HELP_PANEL
        ),
    ] = None,
) -> Person:
    image = read_photo(photo) if photo else b""
    try:
        return Person(
            name=name,
            given_name=given_name,
            family_name=family_name,
            address=address,
            date_of_birth=dob,
            document=document,
            photo=image,
        )
    except ValueError:
        raise FedidError(
            Reason.FIELD_INVALID, "An option isn't UTF-8 text. Check the terminal's encoding."
        ) from None
