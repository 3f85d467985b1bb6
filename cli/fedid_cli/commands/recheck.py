"""The command that gets today's status of the records that earlier Verifies matched."""

from pathlib import Path
from typing import Annotated

import typer

from fedid_cli.agency_client import open_agency_client
from fedid_cli.options.agency import AgencyDirectoryOption, EncodingOption, SheetOption
from fedid_cli.rendering.file_reports import print_recheck_summary, report_row_progress
from fedid_cli.rendering.output import EXIT_ERROR, JsonOption

app = typer.Typer()


@app.command()
def recheck(
    agency_directory: AgencyDirectoryOption,
    answers_path: Annotated[
        Path,
        typer.Argument(
            metavar="ANSWERS",
            help="The output of `reconcile --verify-at`, or a file or directory of `verify --json` answers.",
        ),
    ],
    purpose: Annotated[str, typer.Option(help="Why the statuses are needed. The policy must grant it.")],
    out: Annotated[Path | None, typer.Option(help="The statuses. By default, ANSWERS.rechecked.csv.")] = None,
    encoding: EncodingOption = "utf-8-sig",
    sheet: SheetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Get today's status of the records that earlier Verifies matched.

    Writes a CSV with one record_status and one receipt a row. Exits 0 if every match got a status, whatever
    it is, and 2 if not. If interrupted, run it again to resume.
    """
    from fedid_ingest.answer_file import AnswerFile
    from fedid_ingest.recheck import recheck_answers
    from fedid_ingest.tables import TableOptions

    with open_agency_client(agency_directory) as client:
        answers = AnswerFile(answers_path, TableOptions(encoding=encoding, sheet=sheet))
        with report_row_progress("Rechecking", len(answers)) as on_row:
            summary = recheck_answers(client, answers, purpose, out, on_row=on_row)
        print_recheck_summary(summary, as_json)
    if summary.reason_counts:
        raise typer.Exit(EXIT_ERROR)
