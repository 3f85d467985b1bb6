"""Output of commands: results go to standard output, and progress and errors to standard error."""

import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rich.progress import Progress

EXIT_NO_MATCH = 1
EXIT_ERROR = 2
EXIT_REVIEW = 3

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def print_json(result: object) -> None:
    print(json.dumps(result))


def _escape_control_characters(text: str) -> str:
    """Ids and headings come from files, and a terminal would interpret control characters in them."""
    return "".join(c if c.isprintable() or c == "\t" else c.encode("unicode_escape").decode() for c in text)


def print_output(*lines: str) -> None:
    """Print `lines`, which may contain untrusted text, with control characters escaped."""
    print(*map(_escape_control_characters, lines), sep="\n")


def print_diagnostic(message: str) -> None:
    print(_escape_control_characters(message), file=sys.stderr)


def create_progress_bar() -> "Progress":
    """Return a progress bar, which is disabled unless standard error is a terminal."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
