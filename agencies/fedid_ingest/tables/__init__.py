"""Reads people from CSV, TSV, Excel and Parquet files, in the layouts that agencies export.

    table = PersonTable(Path("people.csv"))
    for row in table:
        person = row.load_person()

`PersonTable(path, options)` copies and scans the file. It raises `FedidError` if the whole file is unusable,
for example if it has no header, another encoding, or dates that can be read two ways. The table then has a
`len`, and streams its `TableRow`s each time it is iterated. Pass `require_unique_ids=False` if an id may
repeat, and `name_required=False` if only the photos are compared.

An invalid row does not stop the iteration. `row.load_person()` raises that row's `FedidError`, or returns a
`PersonInput` with the photo's bytes and a birth date as YYYY-MM-DD, YYYY-MM or YYYY. `row.id` and
`row.number` identify the row.

`record_fields` names the further columns to read, which describe the record or the check: see
`record_headings`. By default they are not used.

`TableOptions` holds the settings that cannot be inferred from the file.
"""

from fedid_ingest.tables.options import TableOptions
from fedid_ingest.tables.rows import TableRow
from fedid_ingest.tables.table import PersonTable

__all__ = ["PersonTable", "TableOptions", "TableRow"]
