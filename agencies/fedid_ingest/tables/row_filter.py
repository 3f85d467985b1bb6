"""Recognises the rows below a header that hold no person: totals, footers, tags and repeated headers."""

import re

from anyascii import anyascii

from fedid.errors import FedidError, Reason
from fedid_ingest.tables.cells import get_cell_text
from fedid_ingest.tables.columns.header import TableHeader, build_second_header_error
from fedid_ingest.tables.columns.heading_parser import (
    BIRTH_DATE_FIELDS,
    detect_address_type,
    detect_date_order,
    detect_field,
    detect_subject,
    normalize_heading,
)
from fedid_ingest.tables.columns.qualifiers import find_calendar
from fedid_ingest.tables.columns.record_headings import ENROLLMENT_FIELDS
from fedid_ingest.tables.columns.selection import find_candidate_columns, has_required_columns
from fedid_ingest.tables.fields.extraction import RowFields

_ROW_NOUNS = (
    "(records?|rows?|lines?|entries|items?|people|persons?|registros?|filas?|lignes?|zeilen|datensatze)"
)
# Matches only wording that cannot be a name. "Page", "Count" and "Note" need a number or a colon.
_FOOTER_LABEL = re.compile(
    r"\W*(((grand|sub) ?-?)?totals?|totale[ns]?|totaal|sous-total|(zwischen|gesamt)?summe|(ins)?gesamt)"
    rf"(\W*$|\W+(\d|(of|for|de|general|number|no|count|{_ROW_NOUNS})\b)|\s*:)"
    r"|\W*(printed|generated|exported|created|prepared|produced|extracted|downloaded|run(?! \d)"
    r"|approved|checked|reviewed|signed|last updated|impreso|generado|imprime|gedruckt|erstellt)"
    r"(\s*:|\s+(\d|(by|on|at|for|from|por|el|par|le|von|am)\b))"
    r"|\W*(end of (report|file|list|data|export)|(report|print|export|run) (date|time|generated)"
    rf"|(record|row) count|(number|no\W?) of |(page|pagina|seite) \d|copyright)"
    rf"|\W*\d[\d,.]* {_ROW_NOUNS}(\(s\))?( (selected|affected|found|exported|returned|in total))?\W*$"
    r"|\W*(count|sum|notes?|source|filters?( applied)?|applied filters)\s*:"
    r"|\W*((strictly |private and )?confidential|eof|trailer)\W*$"
)
# An HXL hashtag, a Qualtrics import id, a rule such as -----, a column's type, or a template's hint.
_TAG_CELL = re.compile(
    r'(?i)#[a-z_][\w\s+-]*|\{"ImportId".*|[-=_:+*` ]{2,}|required|optional|mandatory'
    r"|(n?(var)?char2?|string|text|(big|small)?int(eger)?|number|numeric|date(time)?|timestamp)(\([\d, ]+\))?"
)
_WORD_IN_PHRASE = re.compile(r"[^\W\d_]{3}[\s:]|\s[^\W\d_]{3}")
_MAX_LABEL_LENGTH = 100


class RowFilter:
    def __init__(self, header: TableHeader) -> None:
        self._header = header
        self._used_indexes = [index for indexes in header.columns.values() for index in indexes]
        id_indexes = header.columns.get("id", [])[:1]
        ids = [get_cell_text(cells, index) for index in id_indexes for cells in header.sample_rows]
        code_like_flags = [_is_code_like_id(record_id) for record_id in ids if record_id]
        # In a short file the footers may outnumber the people, but they come last.
        is_sorted = code_like_flags == sorted(code_like_flags, reverse=True)
        self._has_code_like_ids = any(code_like_flags) and (
            is_sorted or 2 * sum(code_like_flags) >= len(code_like_flags)
        )

    def should_skip_row(self, row_number: int, cells: list[str], fields: RowFields) -> bool:
        """True if the row is certainly not a person. Raises if it is a header with different columns."""
        if self._is_footer(cells, fields):
            return True
        if _is_code_like_id(fields["id"]) and re.search(r"^\d|\d\d", fields["id"]):
            return False
        if any(re.match(r"\d", get_cell_text(cells, index)) for index in self._used_indexes):
            return False
        return (
            cells in self._header.leading_rows
            or _is_tag_row(cells)
            or self._is_repeated_header(row_number, cells)
        )

    def find_footer_error(self, fields: RowFields) -> FedidError | None:
        """Return an error if the row may be a footer whose wording `_FOOTER_LABEL` does not match."""
        record_id = fields["id"]
        if (
            not self._has_code_like_ids
            or not record_id
            or _is_code_like_id(record_id)
            or re.search(r"\d{5}", record_id)
        ):
            return None
        has_address = (
            fields["zip"] or fields["city"] or len((fields["address"] or fields["street"]).split()) > 2
        )
        has_birth_date = any(re.search(r"\d", fields[field]) for field in BIRTH_DATE_FIELDS)
        has_status = self._header.is_status_only and any(fields[field] for field in ENROLLMENT_FIELDS)
        if fields["photo"] or fields["document"] or has_address or has_birth_date or has_status:
            return None
        message = (
            "This row looks like a footer or a note: its id is text, unlike the other ids, and it has no "
            "birth date, address or photo. Remove it, or add one of those if it is a person."
        )
        return FedidError(Reason.FIELD_INVALID, message)

    def _is_footer(self, cells: list[str], fields: RowFields) -> bool:
        first_cell = next((cell for cell in cells if cell.strip()), "")
        if fields["photo"] or fields["document"]:
            return False
        if not _is_code_like_id(fields["id"]) and _is_footer_label(fields["id"]):
            # Where ids are user names, "total" may be one.
            return self._has_code_like_ids or not (fields["dob"] or fields["address"])
        if not _is_footer_label(first_cell):
            return False
        # The first column may be one that isn't used, such as a comment.
        field_texts = {text for field, text in fields.items() if text and field != "id"}
        return field_texts == {" ".join(first_cell.split())} or not (field_texts or fields["id"])

    def _is_repeated_header(self, row_number: int, cells: list[str]) -> bool:
        header = self._header
        header_keys = {normalize_heading(heading) for heading in header.headings} - {""}
        texts = [cell for cell in cells if cell.strip()]
        heading_count = sum(
            bool(normalize_heading(text) in header_keys or detect_field(text)) for text in texts
        )
        if heading_count < 2:
            return False
        if 2 * heading_count <= len(texts) and not has_required_columns(
            find_candidate_columns(cells, ()), name_required=False
        ):
            return False
        for index in range(max(len(cells), len(header.headings))):
            original_heading, repeated_heading = (
                get_cell_text(header.headings, index),
                get_cell_text(cells, index),
            )
            is_relevant = index in self._used_indexes or detect_field(repeated_heading)
            if is_relevant and _get_comparison_key(original_heading) != _get_comparison_key(repeated_heading):
                raise build_second_header_error(row_number)
        return True


def _is_code_like_id(record_id: str) -> bool:
    """True for an id such as 17 or AB-0017, and False for a word or a phrase."""
    return bool(re.search(r"\d", record_id)) and not _WORD_IN_PHRASE.search(record_id)


def _is_footer_label(text: str) -> bool:
    return not text.isdecimal() and bool(_FOOTER_LABEL.match(anyascii(text[:_MAX_LABEL_LENGTH]).lower()))


def _is_tag_row(cells: list[str]) -> bool:
    texts = [cell.strip()[:_MAX_LABEL_LENGTH] for cell in cells if cell.strip()]
    return all(map(_TAG_CELL.fullmatch, texts))


def _get_comparison_key(heading: str) -> object:
    """Return a key that is equal for two headings if their columns are parsed in the same way."""
    if field := detect_field(heading):
        return (
            field,
            detect_subject(heading),
            detect_address_type(heading) if field not in BIRTH_DATE_FIELDS else "",
            detect_date_order(heading),
            find_calendar(heading),
        )
    return normalize_heading(heading) or heading
