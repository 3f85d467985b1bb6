"""Parses the fields of one row into a person."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from fedid.documents import parse_document
from fedid.errors import FedidError, Reason
from fedid.person_input import PersonInput
from fedid_ingest.photos import read_photo
from fedid_ingest.readers.cell_formatting import UNCALCULATED_VALUE
from fedid_ingest.tables.columns.heading_parser import BIRTH_DATE_FIELDS
from fedid_ingest.tables.columns.sample import ColumnsByField
from fedid_ingest.tables.fields import assembly
from fedid_ingest.tables.fields.birth_dates import BirthDateParser
from fedid_ingest.tables.fields.document_numbers import parse_document_numbers
from fedid_ingest.tables.fields.extraction import RowFields, validate_fields
from fedid_ingest.tables.fields.status_fields import StatusFields, StatusFieldsParser
from fedid_ingest.tables.status_words import is_refusal, parse_flag

_CHECK_FIELDS = ("document_number", "consent", "case_reference")


@dataclass(frozen=True, repr=False)
class TableRow:
    # The row's number as a spreadsheet shows it, starting at 1.
    number: int
    cells: list[str]
    id: str
    # Has no photo. `load_person` reads that from `photo_path`.
    person: PersonInput
    photo_path: Path | None
    error: FedidError | None
    document: str = ""
    # Set even if `error` is, unless the table has no such columns or the row's cells can't be trusted.
    status_fields: StatusFields | None = None
    # For a check. If there is a `document_number`, it names the record to verify in place of `id`.
    document_number: str = ""
    consent_reference: str = ""
    case_reference: str = ""

    def load_person(self) -> PersonInput:
        if self.error:
            raise self.error
        return replace(self.person, photo=read_photo(self.photo_path)) if self.photo_path else self.person


@dataclass(frozen=True)
class RowParser:
    """Holds the properties of the whole file that are needed to parse one of its rows."""

    photo_directory: Path
    birth_date_parser: BirthDateParser
    has_full_names: bool
    name_required: bool
    columns: ColumnsByField
    # None unless the table is for enrollment and has status columns.
    status_parser: StatusFieldsParser | None
    confine_photos: bool
    # Whether a Verify of a row that has no document number names the record by the row's id.
    allows_id_fallback: bool

    def parse_row(self, row_number: int, cells: list[str], fields: RowFields) -> TableRow:
        row = self._parse_person(row_number, cells, fields)
        if self.status_parser:
            status_fields, status_error = self.status_parser.parse_fields(cells, fields)
            # An invalid id may be another record's.
            error = row.error if row.error and row.error.field == "id" else status_error or row.error
            return replace(row, status_fields=status_fields, error=error)
        if row.error or ("id" in self.columns and self.columns.keys().isdisjoint(_CHECK_FIELDS)):
            return row
        try:
            return self._add_check_fields(row, fields)
        except FedidError as error:
            return replace(row, error=error)

    def _add_check_fields(self, row: TableRow, fields: RowFields) -> TableRow:
        if is_refusal(fields["consent"]):
            raise FedidError(Reason.FIELD_INVALID, "The row says that there is no consent.", "consent")
        numbers = parse_document_numbers(row.cells, fields, self.columns)
        if len(numbers) > 1:
            message = "The row has several document numbers, and a Verify takes one."
            raise FedidError(Reason.FIELD_INVALID, message, "document_number")
        number = numbers[0] if numbers else ""
        if not number and row.document and ("document_number" in self.columns or not row.id):
            number = parse_document(row.document).number
        if not number and not (row.id and self.allows_id_fallback):
            raise FedidError(Reason.FIELD_MISSING, "The document number is empty.", "document_number")
        return replace(
            row,
            id=row.id or number,
            document_number=number,
            # "Yes" is no reference, so the command's own applies.
            consent_reference=""
            if parse_flag(fields["consent"]) and not fields["consent"].isdecimal()
            else fields["consent"],
            case_reference=fields["case_reference"],
        )

    def _parse_person(self, row_number: int, cells: list[str], fields: RowFields) -> TableRow:
        person = replace(
            assembly.assemble_name(fields, self.has_full_names), address=assembly.assemble_address(fields)
        )
        photo_path = self.photo_directory / fields["photo"].replace("\\", "/") if fields["photo"] else None
        try:
            if photo_path and self.confine_photos and not _is_inside(photo_path, self.photo_directory):
                photo_path = None
                raise FedidError(
                    Reason.PHOTO_UNREADABLE, "The photo's path leaves the photo directory.", "photo"
                )
            # `validate_fields` gives a more specific error for a formula with no stored value.
            if not any(UNCALCULATED_VALUE in fields[field] for field in BIRTH_DATE_FIELDS):
                person = replace(person, date_of_birth=self.birth_date_parser.parse_date(fields))
            can_use_number = not self.status_parser and (
                "document_number" in self.columns or "id" not in self.columns
            )
            if not fields["id"] and not can_use_number:
                raise FedidError(Reason.FIELD_MISSING, "The id is empty.", "id")
            validate_fields(fields)
            if fields["document"] and not (_has_name(person) and person.date_of_birth):
                person = _fill_missing_fields(person, parse_document(fields["document"]))
            if self.name_required and not _has_name(person):
                raise FedidError(Reason.FIELD_MISSING, "The name is empty.", "name")
        except FedidError as error:
            return TableRow(row_number, cells, fields["id"], person, photo_path, error)
        return TableRow(row_number, cells, fields["id"], person, photo_path, None, fields["document"])


def _is_inside(path: Path, directory: Path) -> bool:
    return "\0" not in str(path) and Path(os.path.realpath(path)).is_relative_to(os.path.realpath(directory))


def _has_name(person: PersonInput) -> bool:
    return bool(person.name or person.given_name or person.family_name)


def _fill_missing_fields(person: PersonInput, document_holder: PersonInput) -> PersonInput:
    """Take from the identity document only the fields that the row's own columns lack."""
    named_person = (
        person
        if _has_name(person)
        else PersonInput(
            document_holder.name,
            document_holder.given_name,
            document_holder.family_name,
            truncated_words=document_holder.truncated_words,
        )
    )
    return replace(
        named_person,
        address=person.address or document_holder.address,
        date_of_birth=person.date_of_birth or document_holder.date_of_birth,
    )
