"""Runs the reader subprocess on a workbook or Parquet file, and streams the rows that it outputs."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from fedid_core.limits import MAX_READER_MEMORY_BYTES
from fedid_ingest.readers.row_limits import EXIT_OUT_OF_MEMORY, FileTooLargeError, NumberedRow

MAGIC_NUMBERS = (b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

# Arrow's allocator and OpenBLAS's threads reserve memory that they never use, but that RLIMIT_DATA counts.
_LOW_MEMORY_ENVIRONMENT = {
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "1",
}


def read_in_subprocess(
    path: Path, sheet: str | None, *, read_all_rows: bool
) -> Iterator[tuple[str | None, NumberedRow | None]]:
    """For each sheet, yield (name, None) and then (name, row) for all rows, or only for the preview rows."""
    with (
        path.open("rb") as file,
        subprocess.Popen(
            [sys.executable, "-m", "fedid_ingest.readers", json.dumps([sheet, read_all_rows])],
            # `path` may be valid only in this process.
            stdin=file,
            stdout=subprocess.PIPE,
            # A library's warnings and tracebacks may quote the file's content.
            stderr=subprocess.DEVNULL,
            # Containers often turn buffering off, which would cost a system call for each row.
            env=os.environ | _LOW_MEMORY_ENVIRONMENT | {"PYTHONUNBUFFERED": ""},
            # `python -m` imports from the working directory, so that must not be one where exports arrive.
            cwd=Path(__file__).parents[2],
        ) as child,
    ):
        try:
            for line in child.stdout or ():
                match json.loads(line):
                    case [number, cells]:
                        yield sheet, (number, cells)
                    case {"sheet": sheet}:
                        yield sheet, None
                    case {"excess": excess}:
                        raise FileTooLargeError(excess)
            # C++ code aborts when an allocation fails.
            if child.wait() in (EXIT_OUT_OF_MEMORY, -signal.SIGABRT):
                raise FileTooLargeError(
                    f"takes more than {MAX_READER_MEMORY_BYTES >> 20} MiB of memory to unpack"
                )
            if child.returncode:
                raise subprocess.CalledProcessError(child.returncode, "fedid_ingest.readers")
        finally:
            child.kill()
