"""The options of the commands that act as an agency or read a table."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from fedid_ingest.tables import TableOptions

_FILE_HELP_PANEL = "Reading the file"

AgencyDirectoryOption = Annotated[
    Path, typer.Option("--as", metavar="DIR/AGENCY", help="The directory of the agency to act as.")
]

ColumnMappingOption = Annotated[
    list[str] | None,
    typer.Option(
        "--map",
        metavar="FIELD=COLUMN",
        help="The column that holds a field, such as id=Ref. Repeat a field to join columns. "
        "FIELD= leaves a field out, and ignore=COLUMN a column.",
        rich_help_panel=_FILE_HELP_PANEL,
    ),
]
DateOrderOption = Annotated[
    Literal["dmy", "mdy", "ymd", "ydm", "swapped"] | None,
    typer.Option(
        help="How to read a date such as 03/04/1980 or 05-03-14, or that a workbook's date cells have the "
        "day and month swapped.",
        rich_help_panel=_FILE_HELP_PANEL,
    ),
]
EncodingOption = Annotated[
    str,
    typer.Option(help="A text file's encoding, such as cp1252 or utf-16.", rich_help_panel=_FILE_HELP_PANEL),
]
SheetOption = Annotated[
    str | None,
    typer.Option(help="The sheet to read, if several list people.", rich_help_panel=_FILE_HELP_PANEL),
]
TimeZoneOption = Annotated[
    str | None,
    typer.Option(
        metavar="ZONE",
        help="Where birth dates that are kept as times in UTC were recorded, such as Europe/Berlin.",
        rich_help_panel=_FILE_HELP_PANEL,
    ),
]

TableArgument = Annotated[
    Path, typer.Argument(metavar="FILE", help="CSV, TSV, Excel or Parquet. Photo paths are relative to it.")
]
RejectsOption = Annotated[
    Path | None, typer.Option(help="Where to write the rejected rows. By default, FILE.rejects.csv.")
]


def parse_table_options(
    mappings: ColumnMappingOption = None,
    date_order: DateOrderOption = None,
    encoding: EncodingOption = "utf-8-sig",
    sheet: SheetOption = None,
    time_zone: TimeZoneOption = None,
) -> "TableOptions":
    from fedid_ingest.tables import TableOptions

    return TableOptions(mappings or (), date_order, encoding, sheet, time_zone)
