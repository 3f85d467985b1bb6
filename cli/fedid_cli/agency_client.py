"""The client connection and the error handling of every command that acts as an agency."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import typer

from fedid import Client, FedidError, Reason
from fedid_cli.rendering.output import EXIT_ERROR

_AUTHORITY_SERVER_NAME = "authority.fedid"


@contextmanager
def open_agency_client(directory: Path) -> Iterator[Client]:
    """Open the agency's client.

    Print inside the `with` block, so that a closed pipe exits 2. Typer would exit 1, which means "no match".
    """
    try:
        with Client.from_folder(directory) as client:
            if json.loads((directory / "client.json").read_bytes())["server_name"] == _AUTHORITY_SERVER_NAME:
                message = "Give --as an agency's directory. The operator reads the log with `audit export`."
                raise FedidError(Reason.ROLE_DENIED, message)
            yield client
        sys.stdout.flush()
    except KeyboardInterrupt:
        raise InterruptedError("Interrupted. Run the same command again to carry on.") from None
    except BrokenPipeError:
        # Python flushes standard output again at exit, which would raise a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(EXIT_ERROR) from None
