"""The advice, the comparison, the chart and the storage of uploads, without a browser."""

import asyncio
import io
import tempfile
import zipfile

import pytest

from fedid import CaseKind, FedidError, Mode, Reason, Result
from fedid.enums import list_enum_names
from fedid.v1.agency_pb2 import ListActivityResponse
from fedid.v1.common_pb2 import CaseReply, RecordStatus, Signed
from fedid_console.comparison import mark_differences
from fedid_console.files import storage
from fedid_console.files.job import FileJob
from fedid_console.files.registry import RETENTION_SECONDS, FileJobRegistry
from fedid_console.usage_chart import build_usage_chart
from fedid_console.wording import cases, checks
from tests.support.people import assert_raises_reason

AGREEING_FINDINGS = dict.fromkeys(("face", "given_name", "family_name", "birth_date", "address"), "agrees")


def advise_on_findings(match=False, mode=Mode.MODE_SCORE, **findings):
    return checks.advise_on_verify(Result(match, mode, "id", Signed(), findings=AGREEING_FINDINGS | findings))


@pytest.mark.parametrize(
    ("findings", "expected_step"),
    [
        (dict.fromkeys(AGREEING_FINDINGS, "differs"), "check your document number"),
        ({"face": "close"}, "take another photo"),
        ({"face": "differs"}, "someone else's details"),
        ({"face": "missing"}, "Check a document in person"),
        ({"face": "missing", "family_name": "differs"}, "Check a document in person"),
        ({"birth_date": "close"}, "exactly as the document has them"),
        ({"family_name": "differs"}, "change of name"),
        ({"address": "differs"}, "proof of address"),
        ({"record_status": "deceased"}, "Refer it"),
    ],
)
def test_a_finding_gives_the_next_step_of_the_onboarding_guide(findings, expected_step):
    advice = advise_on_findings(**findings)
    assert expected_step in advice.steps[0]
    assert advice.needs_retake == (findings == {"face": "close"})


def test_a_match_of_only_the_face_is_not_called_verified():
    assert advise_on_findings(True).title == "Verified"
    assert advise_on_findings(True, Mode.MODE_FACE).title == "Partly verified"


def test_every_status_kind_reply_and_error_has_a_description():
    for status in set(list_enum_names(RecordStatus)) - {"not_found"}:
        assert checks.describe_findings({"record_status": status})[0].explanation
    assert set(cases.KIND_DESCRIPTIONS) == set(list_enum_names(CaseKind))
    assert set(cases.REPLY_LABELS) == set(list_enum_names(CaseReply))
    assert all(checks.advise_on_error(FedidError(reason, "text")).tone != "success" for reason in Reason)


@pytest.mark.parametrize(
    ("texts", "is_positional", "expected_words"),
    [
        (["RUIZ, Ana", "Anna Ruiz"], False, ["Ana", "Anna"]),
        (["Ana Ruiz", ""], False, []),
        (["1980-03-04", "1980-04-03"], True, ["03", "04", "04", "03"]),
    ],
)
def test_only_the_words_that_differ_are_marked(texts, is_positional, expected_words):
    marked_texts = mark_differences(texts, is_positional=is_positional)
    assert [token for tokens in marked_texts for token, differs in tokens if differs] == expected_words
    assert ["".join(token for token, _ in tokens) for tokens in marked_texts] == texts


@pytest.mark.parametrize(("peak", "expected_maximum"), [(0, 2), (37, 40), (5_000, 60_000), (90_000, 100_000)])
def test_the_chart_includes_the_quota_once_usage_nears_it(peak, expected_maximum):
    counts = [ListActivityResponse.DailyCount(date="2027-01-09", checks=peak)]
    assert build_usage_chart(counts, 50_000).axis_maximum == expected_maximum


@pytest.fixture
def upload_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return storage.UploadDirectory()


@pytest.mark.parametrize(
    ("entry_name", "byte_count", "expected_reason"),
    [("../../outside.jpg", 1, Reason.FIELD_INVALID), ("large.jpg", 10_001, Reason.LIMIT_EXCEEDED)],
)
def test_an_archive_is_extracted_only_inside_its_directory_and_up_to_the_limit(
    upload_directory, tmp_path, monkeypatch, entry_name, byte_count, expected_reason
):
    monkeypatch.setattr(storage, "MAX_UPLOAD_BYTES", 10_000)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(entry_name, bytes(byte_count))
    with upload_directory.archive_path.open("wb") as file:
        upload_directory.write_chunk(file, content.getvalue())
    with assert_raises_reason(expected_reason):
        upload_directory.finish_upload()
    assert list(tmp_path.iterdir()) == [upload_directory.path]


def test_uploads_are_private_and_are_deleted_when_idle_or_abandoned(upload_directory, tmp_path):
    (tmp_path / "fedid-console-upload-killed/photos").mkdir(parents=True)
    storage.delete_abandoned_uploads()
    assert list(tmp_path.iterdir()) == [upload_directory.path]

    registry, job = FileJobRegistry(), FileJob("Ann", "enroll", "a.csv", upload_directory)
    registry.add_job(job)
    job.updated_at -= RETENTION_SECONDS + 1
    asyncio.run(registry.delete_expired_jobs())
    assert (registry.list_jobs("Ann"), registry.list_jobs("Ben")) == ([job], [])
    job.report.state = "succeeded"
    asyncio.run(registry.delete_expired_jobs())
    assert not registry.list_jobs("Ann") and not list(tmp_path.iterdir())
