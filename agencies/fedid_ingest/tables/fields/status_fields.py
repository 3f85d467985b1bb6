"""Parses a row's status, expiry date, date of death and document numbers, independently of its person."""

import datetime
from dataclasses import dataclass

from fedid.errors import FedidError
from fedid.v1.common_pb2 import RECORD_STATUS_DECEASED, RECORD_STATUS_VALID, RecordStatus
from fedid_ingest.tables.columns.header import TableHeader
from fedid_ingest.tables.fields.date_column import DateColumnParser
from fedid_ingest.tables.fields.document_numbers import parse_document_numbers
from fedid_ingest.tables.fields.extraction import RowFields
from fedid_ingest.tables.fields.status_dates import DeathDateParser, ExpiryDateParser
from fedid_ingest.tables.fields.status_values import StatusValueParser, is_date_text
from fedid_ingest.tables.options import TableOptions


@dataclass(frozen=True, repr=False)
class StatusFields:
    """As in the `Record` message, None keeps the record's value, and an empty value clears it."""

    status: RecordStatus.ValueType | None = None
    expires: str | None = None
    date_of_death: str | None = None
    document_numbers: tuple[str, ...] | None = None

    def __bool__(self) -> bool:
        return any(value is not None for value in vars(self).values())

    def keep_invalidating_fields(self) -> "StatusFields":
        """Return only the values that make a record invalid today."""
        today = datetime.datetime.now(datetime.timezone.utc).date().isoformat()
        return StatusFields(
            status=None if self.status == RECORD_STATUS_VALID else self.status,
            expires=self.expires if self.expires and self.expires < today else None,
            date_of_death=self.date_of_death or None,
        )


class StatusFieldsParser:
    """Call `scan_row` for every row, then `finish_scan`, and then `parse_fields` for any row."""

    def __init__(self, header: TableHeader, options: TableOptions) -> None:
        self._header = header
        self._value_parser = StatusValueParser(header, options.status_mappings)
        self.expiry_parser = ExpiryDateParser(header, options)
        self.death_parser = DeathDateParser(header, options)

    def scan_row(self, row_number: int, cells: list[str], fields: RowFields) -> None:
        self._value_parser.scan_row(row_number, cells)
        if fields["expires"]:
            self.expiry_parser.scan_row(row_number, fields)
        if is_date_text(fields["date_of_death"]):
            self.death_parser.scan_row(row_number, fields)

    def finish_scan(self, birth_date_parser: DateColumnParser) -> None:
        """Raises if a status value is unknown, or if the dates can be read in two ways."""
        self._value_parser.check_unknown_values()
        self.expiry_parser.resolve_date_order([birth_date_parser, self.death_parser])
        self.death_parser.resolve_date_order([birth_date_parser, self.expiry_parser])

    def parse_fields(self, cells: list[str], fields: RowFields) -> tuple[StatusFields, FedidError | None]:
        """Return the row's values. If one is invalid, return its error with those that invalidate a record.

        In a table of statuses alone, an empty cell keeps the record's value. In a full export it clears it.
        """
        columns, is_full_export = self._header.columns, not self._header.is_status_only
        status, errors = self._value_parser.parse_status(cells), []
        expires = date_of_death = document_numbers = None
        if "date_of_death" in columns:
            try:
                if is_date_text(fields["date_of_death"]):
                    date_of_death = self.death_parser.parse_date(fields) or None
                if not date_of_death and (is_full_export or status == RECORD_STATUS_VALID):
                    date_of_death = ""
            except FedidError as error:
                errors.append(error)
                status = RECORD_STATUS_DECEASED if self.death_parser.indicates_death(fields) else status
        try:
            if "expires" in columns and (is_full_export or fields["expires"]):
                expires = self.expiry_parser.parse_date(fields)
            if "document_number" in columns:
                numbers = parse_document_numbers(cells, fields, columns)
                document_numbers = numbers if numbers or is_full_export else None
        except FedidError as error:
            errors.append(error)
        status_fields = StatusFields(status, expires, date_of_death, document_numbers)
        return (status_fields.keep_invalidating_fields(), errors[0]) if errors else (status_fields, None)
