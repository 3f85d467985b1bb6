"""A table reads a snapshot of its file, so later changes to the file have no effect."""

import errno
import os

import pyarrow
import pyarrow.parquet
import pytest

from fedid import FedidError
from fedid_ingest.tables import PersonTable, snapshot
from tests.unit.ingest import workbooks


def write_csv(path, rows):
    path.write_text("".join(",".join(row) + "\n" for row in rows))


def write_parquet(path, rows):
    header, *body = rows
    pyarrow.parquet.write_table(pyarrow.table(dict(zip(header, zip(*body, strict=True), strict=True))), path)


WRITERS = {"csv": write_csv, "parquet": write_parquet, **workbooks.WRITERS}


def build_rows(numbers):
    return [["id", "name"], *([str(number), f"Ana Ruiz{'o' * number}"] for number in numbers)]


@pytest.fixture
def export_path(tmp_path):
    return tmp_path / "people.dat"


def overwrite_by_rename(path, write_rows, rows):
    write_rows(path.with_name("next"), rows)
    path.with_name("next").replace(path)


def overwrite_in_place(path, write_rows, rows):
    write_rows(path, rows)


@pytest.mark.parametrize("overwrite", [overwrite_by_rename, overwrite_in_place])
@pytest.mark.parametrize("file_format", WRITERS)
def test_every_pass_reads_the_same_content(export_path, file_format, overwrite):
    WRITERS[file_format](export_path, build_rows([1, 2]))
    table = PersonTable(export_path)
    overwrite(export_path, WRITERS[file_format], build_rows([3]))
    assert [row.id for row in table] == ["1", "2"]


def test_file_modified_during_the_copy_is_rejected(export_path, monkeypatch):
    write_csv(export_path, build_rows([1]))
    monkeypatch.setattr(snapshot, "copyfileobj", lambda *_: write_csv(export_path, build_rows([1, 2])))
    with pytest.raises(FedidError, match="was modified while"):
        PersonTable(export_path)


def test_full_temporary_directory_error_names_tmpdir(export_path, monkeypatch):
    def fail_copy(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_csv(export_path, build_rows([1]))
    monkeypatch.setattr(snapshot, "copyfileobj", fail_copy)
    with pytest.raises(FedidError, match=r"No space left.*TMPDIR"):
        PersonTable(export_path)
