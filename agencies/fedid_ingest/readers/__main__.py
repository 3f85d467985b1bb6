"""The reader subprocess. It parses the file on its standard input, and writes its rows as JSON lines."""

import gc
import json
import resource
import sys
import zipfile
from importlib import import_module
from pathlib import Path

from fedid_core.limits import MAX_READER_MEMORY_BYTES
from fedid_ingest.readers.row_limits import (
    EXIT_OUT_OF_MEMORY,
    FileTooLargeError,
    SheetIterator,
    iter_nonblank_rows,
    iter_preview_rows,
)


def _read_sheets(path: Path) -> SheetIterator:
    with path.open("rb") as file:
        magic = file.read(2)
    if magic == b"PK":
        with zipfile.ZipFile(path) as archive:
            part_names = archive.namelist()
        format_name = (
            "ods" if "content.xml" in part_names else "xlsb" if "xl/workbook.bin" in part_names else "xlsx"
        )
    else:
        format_name = "parquet" if magic == b"PA" else "xls"
    sheets: SheetIterator = import_module(f"fedid_ingest.readers.{format_name}").read_sheets(path)
    return sheets


def _write_message(message: object) -> None:
    sys.stdout.write(json.dumps(message) + "\n")


def main(requested_sheet: str | None, read_all_rows: bool) -> None:
    hard_limit = resource.getrlimit(resource.RLIMIT_DATA)[1]
    if hard_limit == resource.RLIM_INFINITY or hard_limit > MAX_READER_MEMORY_BYTES:
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_READER_MEMORY_BYTES, hard_limit))
    # Disable core dumps, which would contain the file's personal data.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # The readers allocate millions of short-lived objects and no cycles, so frequent collection wastes time.
    gc.set_threshold(100_000)
    path = Path("/proc/self/fd/0")
    try:
        for sheet_name, rows in _read_sheets(path):
            if (
                sheet_name is None
                or requested_sheet is None
                or sheet_name.casefold() == requested_sheet.casefold()
            ):
                _write_message({"sheet": sheet_name})
                for row in (
                    iter_nonblank_rows(path, rows)
                    if read_all_rows
                    else iter_preview_rows(iter_nonblank_rows(path, rows))
                ):
                    _write_message(row)
                if requested_sheet is not None:
                    break
    except FileTooLargeError as error:
        _write_message({"excess": str(error)})


if __name__ == "__main__":
    try:
        main(*json.loads(sys.argv[1]))
    except MemoryError:
        # Writing a message would need memory, so only the exit code reports this.
        sys.exit(EXIT_OUT_OF_MEMORY)
