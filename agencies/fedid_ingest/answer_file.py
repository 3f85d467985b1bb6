"""Streams the receipts in reconcile's output, or in saved JSON answers."""

import base64
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from google.protobuf.message import DecodeError

from fedid import FedidError, Reason
from fedid.v1.common_pb2 import Signed
from fedid_ingest.tables.cells import NULL_VALUES, get_cell_text
from fedid_ingest.tables.columns.heading_parser import normalize_heading
from fedid_ingest.tables.errors import build_unreadable_error
from fedid_ingest.tables.options import TableOptions
from fedid_ingest.tables.row_sources import RowSource, preview_row_sources
from fedid_ingest.tables.snapshot import FileSnapshot

MAX_ANSWER_CHARACTERS = 1 << 20
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_JSON_START = re.compile(rb'(\[\s*)?\{\s*"|\[\s*\]')
# What may lie between answers, whether they are in an array, one a line, or concatenated.
_JSON_SEPARATORS = re.compile(r"[\s,\[\]\ufeff]*")
_DEFAULT_OPTIONS = TableOptions()


@dataclass(frozen=True, repr=False)
class SavedAnswer:
    # The row's number as a spreadsheet shows it, or the position of a JSON answer, starting at 1.
    number: int
    # The caller's own label: the row's id, a JSON answer's "id", or the name of the answer's file.
    id: str
    # None if the check failed, and so has no receipt.
    receipt: Signed | FedidError | None


class AnswerFile:
    """A table with a `receipt` column, a file of JSON answers, or a directory of such JSON files.

    The constructor reads all of it, and raises `FedidError` if it is unusable.
    """

    def __init__(self, path: Path, options: TableOptions = _DEFAULT_OPTIONS) -> None:
        self.path, self._encoding = path, options.encoding
        self._snapshot = None if path.is_dir() else FileSnapshot(path)
        self._header = None
        if self._snapshot and path.suffix.lower() not in _JSON_SUFFIXES and not _is_json(self._snapshot.path):
            self._header = _find_receipt_header(self._snapshot, options)
        self._answer_count = sum(1 for _ in self)
        if not (self._answer_count or self._header):
            raise build_unreadable_error(f"{path.name} holds no JSON answer.")

    def __len__(self) -> int:
        return self._answer_count

    def __iter__(self) -> Iterator[SavedAnswer]:
        return _read_table(*self._header) if self._header else self._read_json_answers()

    def _read_json_answers(self) -> Iterator[SavedAnswer]:
        number = 0
        for path, name, default_id in self._list_json_files():
            try:
                with path.open(encoding=self._encoding) as file:
                    for content in _read_json_objects(file, name):
                        number += 1
                        yield _parse_json_answer(number, content, default_id)
            except (UnicodeError, LookupError):
                raise build_unreadable_error(
                    f"{name} isn't {self._encoding.removesuffix('-sig')} text. Name its encoding, such as "
                    "--encoding utf-16."
                ) from None

    def _list_json_files(self) -> Iterator[tuple[Path, str, str]]:
        """Yield each file's path, its name for error messages, and the id of its answers that have none."""
        if self._snapshot:
            yield self._snapshot.path, self.path.name, ""
            return
        for name in sorted(
            path.name for path in self.path.glob("[!.]*") if path.suffix.lower() in _JSON_SUFFIXES
        ):
            yield self.path / name, name, Path(name).stem


def _is_json(path: Path) -> bool:
    with path.open("rb") as file:
        # Without its NUL bytes and its byte-order mark, UTF-16 matches too.
        return bool(
            _JSON_START.match(file.read(1024).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n"))
        )


def _find_receipt_header(snapshot: FileSnapshot, options: TableOptions) -> tuple[RowSource, int, list[str]]:
    """Return the row source, the header's row number and its normalized headings."""
    headers, errors = [], []
    for row_source, rows, error in preview_row_sources(snapshot, options):
        errors.append(error)
        normalized_rows = ((number, list(map(normalize_heading, cells))) for number, cells in rows)
        if header := next((row for row in normalized_rows if "receipt" in row[1]), None):
            headers.append((row_source, *header))
    if len(headers) > 1 and headers[0][0].sheet:
        raise build_unreadable_error("Several sheets have a receipt column. Choose one with --sheet.")
    if not headers:
        raise next(iter(errors), None) or build_unreadable_error(
            f'{snapshot.source_name} has no column headed "receipt". Give the output of `fedid reconcile '
            "--verify-at`, or the answers of `fedid verify --json`."
        )
    return max(headers, key=lambda header: len(header[2]))


def _read_table(row_source: RowSource, header_number: int, headings: list[str]) -> Iterator[SavedAnswer]:
    receipt_index = headings.index("receipt")
    id_index = headings.index("id") if "id" in headings else None
    result_index = headings.index("result") if "result" in headings else None
    for number, cells in row_source:
        text = get_cell_text(cells, receipt_index)
        if number <= header_number or text.lower() == "receipt":
            continue
        record_id = "" if id_index is None else get_cell_text(cells, id_index)
        result = "" if result_index is None else get_cell_text(cells, result_index).lower()
        if text and text not in NULL_VALUES:
            yield SavedAnswer(number, record_id, _decode_receipt(text))
        elif result in ("match", "review") or (len(cells) <= receipt_index and record_id and not result):
            yield SavedAnswer(number, record_id, _build_receipt_error())
        elif record_id or result:
            yield SavedAnswer(number, record_id, None)


def _read_json_objects(file: TextIO, file_name: str) -> Iterator[dict[str, Any]]:
    decoder, buffer, position, count = json.JSONDecoder(), "", 0, 0
    while True:
        if len(buffer) - position < MAX_ANSWER_CHARACTERS and (chunk := file.read(2 * MAX_ANSWER_CHARACTERS)):
            buffer, position = buffer[position:] + chunk, 0
        if (separators := _JSON_SEPARATORS.match(buffer, position)) and separators.end() > position:
            position = separators.end()
            continue
        if position == len(buffer):
            return
        count += 1
        try:
            content, position = decoder.raw_decode(buffer, position)
        except (ValueError, RecursionError):
            content = None
        if not isinstance(content, dict):
            raise build_unreadable_error(
                f"Answer {count:,} in {file_name} isn't a complete JSON object of at most "
                f"{MAX_ANSWER_CHARACTERS:,} characters."
            )
        yield content


def _parse_json_answer(number: int, content: dict[str, Any], default_id: str) -> SavedAnswer:
    record_id = str(content.get("id", default_id)).encode(errors="replace").decode()
    answer = content.get("answer", content)  # A response over HTTP.
    if isinstance(answer, dict) and "error" in answer and "receipt" not in answer:
        return SavedAnswer(number, record_id, None)
    receipt = answer.get("receipt", answer) if isinstance(answer, dict) else None
    return SavedAnswer(number, record_id, _decode_receipt(receipt))


def _decode_receipt(receipt: Any) -> Signed | FedidError:
    """`receipt` is a serialized `Signed` in base64, or an object with its fields in base64."""
    try:
        if isinstance(receipt, str):
            signed = Signed.FromString(base64.b64decode(receipt))
        else:
            signed = Signed(
                payload=base64.b64decode(receipt["payload"]), signature=base64.b64decode(receipt["signature"])
            )
    except (ValueError, TypeError, KeyError, DecodeError):
        return _build_receipt_error()
    return signed if signed.payload and signed.signature else _build_receipt_error()


def _build_receipt_error() -> FedidError:
    message = "The receipt is missing, truncated or altered. Take it from the original answer."
    return FedidError(Reason.FIELD_INVALID, message, "receipt")
