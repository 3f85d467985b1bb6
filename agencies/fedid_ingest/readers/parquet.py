"""Reads Parquet files, with columns of any type. An unreadable value rejects only the row that uses it."""

import datetime
import uuid
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

import pyarrow
from pyarrow.parquet import ParquetFile

from fedid_ingest.readers import cell_formatting
from fedid_ingest.readers.row_limits import (
    NumberedRow,
    SheetIterator,
    check_column_count,
    check_expansion_ratio,
)

_MAX_BATCH_ROWS = 1024
_MAX_BATCH_BYTES = 8 << 20


def read_sheets(path: Path) -> SheetIterator:
    yield None, _read_rows(path)


def _read_rows(path: Path) -> Iterator[NumberedRow]:
    # With the default unit, nanoseconds, a date before 1677 would overflow and become another date.
    with ParquetFile(path, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="us") as file:
        metadata, column_names = file.metadata, file.schema_arrow.names
        check_column_count(metadata.num_columns)
        uncompressed_size = sum(
            metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups)
        )
        check_expansion_ratio(
            path.stat().st_size, max(uncompressed_size, metadata.num_rows * metadata.num_columns)
        )
        row_bytes = uncompressed_size // max(1, metadata.num_rows) + 64 * metadata.num_columns + 1
        # Spark and Hive write UTC timestamps as INT96, without recording the time zone.
        utc_column_names = {column.path for column in file.schema if column.physical_type == "INT96"}
        yield 1, column_names
        row_number = 2
        binary_flags: list[bool] = []
        for batch in file.iter_batches(
            max(1, min(_MAX_BATCH_ROWS, _MAX_BATCH_BYTES // row_bytes)), use_threads=False
        ):
            columns = [
                _convert_column(batch.column(i), name in utc_column_names)
                for i, name in enumerate(column_names)
            ]
            binary_flags = binary_flags or [_is_binary_column(values) for values in columns]
            for values in zip(*columns, strict=True):
                yield row_number, list(map(_format_value, values, binary_flags))
                row_number += 1


def _convert_column(column: pyarrow.Array, is_utc: bool) -> list[object]:
    if pyarrow.types.is_timestamp(column.type):
        zone = "UTC" if is_utc else column.type.tz
        unit = "us" if column.type.unit == "ns" else column.type.unit
        column = column.cast(pyarrow.timestamp(unit, zone), safe=False)
    return [_convert_scalar(scalar) for scalar in column]


def _convert_scalar(scalar: pyarrow.Scalar) -> object:
    try:
        return scalar.as_py()
    # Python cannot represent year 0, times finer than a microsecond, or some time zone names.
    except (ValueError, OverflowError, KeyError):
        return cell_formatting.ERROR_VALUE


def _is_binary_column(values: list[object]) -> bool:
    """Decide by majority: older writers store text as bytes, and some binary keys decode by chance."""
    byte_values = [value for value in values if isinstance(value, bytes)]
    return 2 * sum(_try_decode_text(value) is None for value in byte_values) > len(byte_values)


def _try_decode_text(value: bytes) -> str | None:
    try:
        text = value.rstrip(b"\0").decode()
    except UnicodeDecodeError:
        return None
    return None if any(character < " " and not character.isspace() for character in text[:1000]) else text


def _format_value(value: object, is_binary: bool) -> str:
    match value:
        case str():
            return value
        case None:
            return ""
        case float():
            return cell_formatting.format_number(value)
        case Decimal() if value == int(value):
            return str(int(value))
        # A zoned timestamp may fall on another date where it was recorded, so keep its time.
        case datetime.datetime():
            return (
                value.isoformat()
                if value.tzinfo and value.time() != datetime.time()
                else value.date().isoformat()
            )
        case bytes() if not is_binary and (text := _try_decode_text(value)) is not None:
            return text
        case bytes():
            return str(uuid.UUID(bytes=value)) if len(value) == 16 else f"0x{value.hex()}"
    return str(value)
