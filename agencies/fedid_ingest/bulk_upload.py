"""Streams the rows of a table to the node, and pairs each row with its result."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias, TypeVar, cast

from fedid import FedidError, Person, ReconcileRow, Record
from fedid.v1.agency_pb2 import DocumentNumbers
from fedid_ingest.tables import TableRow
from fedid_ingest.tables.fields.status_fields import StatusFields

RowCallback: TypeAlias = Callable[[TableRow, FedidError | None], None]
"""Reports progress. It is called once for each row, in file order, with the error if the row was rejected."""

_RequestT = TypeVar("_RequestT", Record, ReconcileRow)
_ResultT = TypeVar("_ResultT")

# Results are yielded in order, so unsent rows queue behind sent ones. The batch size bounds that queue.
_MAX_BATCH_ROWS = 4096
# Long or wide rows make smaller batches. Each cell takes about as much extra memory as 64 characters.
_MAX_BATCH_CHARACTERS = 32 << 20
_CELL_OVERHEAD_CHARACTERS = 64


def build_record(row: TableRow) -> Record | FedidError:
    """Return the record to send for `row`, or the error that rejects the row."""
    try:
        person = row.load_person()
    except FedidError as error:
        return error
    person_message = Person(address=person.address, date_of_birth=person.date_of_birth, photo=person.photo)
    if person.truncated_words:
        # Only the document tells the node that its name may be truncated.
        person_message.document = row.document
    else:
        person_message.name, person_message.given_name, person_message.family_name = (
            person.name,
            person.given_name,
            person.family_name,
        )
    record = build_status_record(row.id, row.status_fields or StatusFields())
    record.person.CopyFrom(person_message)
    return record


def build_status_record(record_id: str, fields: StatusFields) -> Record:
    """Return a record without a person, which changes only the fields that are not None."""
    numbers = None if fields.document_numbers is None else DocumentNumbers(numbers=fields.document_numbers)
    return Record(
        id=record_id,
        status=fields.status,
        expires=fields.expires,
        date_of_death=fields.date_of_death,
        document_numbers=numbers,
    )


def send_rows(
    rows: Iterable[TableRow],
    prepare_row: Callable[[TableRow], _RequestT | _ResultT],
    send_records: Callable[[Iterable[_RequestT]], Iterable[_ResultT]],
) -> Iterator[tuple[TableRow, _ResultT]]:
    """Yield every row with its result, in order.

    `prepare_row` returns the record to send, or the row's result if that is known without a request.
    `send_records` must yield one result for each record, in order.
    """
    pending_rows: deque[tuple[TableRow, _ResultT | None]] = deque()

    def iter_records(batch: list[TableRow]) -> Iterator[_RequestT]:
        for row in batch:
            prepared = prepare_row(row)
            if isinstance(prepared, Record | ReconcileRow):
                pending_rows.append((row, None))
                yield cast(_RequestT, prepared)
            else:
                pending_rows.append((row, prepared))

    def pop_completed_rows() -> Iterator[tuple[TableRow, _ResultT]]:
        while pending_rows and (result := pending_rows[0][1]) is not None:
            yield pending_rows.popleft()[0], result

    for batch in _batch_rows(rows):
        for result in send_records(iter_records(batch)):
            yield from pop_completed_rows()
            yield pending_rows.popleft()[0], result
        yield from pop_completed_rows()


def _batch_rows(rows: Iterable[TableRow]) -> Iterator[list[TableRow]]:
    batch, character_count = [], 0
    for row in rows:
        batch.append(row)
        character_count += sum(map(len, row.cells)) + _CELL_OVERHEAD_CHARACTERS * len(row.cells)
        if len(batch) == _MAX_BATCH_ROWS or character_count > _MAX_BATCH_CHARACTERS:
            yield batch
            batch, character_count = [], 0
    if batch:
        yield batch
