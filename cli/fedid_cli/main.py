"""The `fedid` command. Every failure exits 2, so that none can be mistaken for "no match", which exits 1."""

import atexit
import gc
import sys
import traceback
from contextlib import suppress
from typing import NoReturn

from fedid_cli.command_index import load_app
from fedid_cli.rendering.output import EXIT_ERROR, print_diagnostic, print_json

# The garbage collection at exit takes about a tenth of a short command's CPU time, and frees only memory.
atexit.register(gc.freeze)


def main() -> None:
    try:
        load_app(sys.argv[1:])()
    except OSError as error:
        _exit_with_error(str(error), "SYSTEM_ERROR")
    except Exception as error:
        # Imported here because it loads gRPC, which `fedid --help` doesn't need.
        from fedid.errors import FedidError

        if isinstance(error, FedidError):
            _exit_with_error(error.message, error.reason.name, error.field)
        traceback.print_tb(error.__traceback__)
        _exit_with_error(f"Unexpected {type(error).__name__}. Please report this.", "INTERNAL")


def _exit_with_error(message: str, reason: str, field: str = "") -> NoReturn:
    with suppress(OSError):
        print_diagnostic(f"Error: {message} [{reason}]")
        if "--json" in sys.argv:
            print_json({"error": {"reason": reason, "message": message, "field": field}})
    sys.exit(EXIT_ERROR)
