"""The Files page in Chromium, against the simulator."""

import csv
import io
import shutil
import tempfile
import threading

import pytest
from playwright.sync_api import expect

from tests.support.console_browser import (
    CAMERA_PERSON,
    MARKUP,
    assert_accessible,
    browser,
    click_button,
    download_file,
    open_console,
    page,
    read_table,
    run_job_step,
    upload_export,
)
from tests.support.csv_exports import write_export
from tests.support.people import ANN, BEN, CAI, enroll_people

__all__ = ["browser", "page"]

pytestmark = pytest.mark.slow


@pytest.fixture
def temporary_directory(page, tmp_path_factory, monkeypatch):
    directory = tmp_path_factory.mktemp("uploads")
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    return directory


def list_file_names(directory):
    return sorted(path.name for path in directory.rglob("*") if path.is_file())


def test_an_export_is_previewed_corrected_synced_and_then_deleted(
    simulator, page, tmp_path, temporary_directory
):
    enroll_people(simulator, "dmv", absent=CAI)
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/kathy.jpg").write_bytes(CAMERA_PERSON.photo)
    export_path = tmp_path / "<b class=injected>people.csv"
    with export_path.open("w", newline="") as file:
        csv.writer(file).writerows(
            [
                ["id", "name", "dob", "photo", MARKUP],
                ["1", "Katherine Lindqvist", "03/04/1984", "photos/kathy.jpg", "x"],
                ["2", "Ann Lee", "05/06/1990", "", "x"],
                # The server can read this photo, but it isn't part of the upload.
                ["3", "Ben Cho", "07/08/1970", str(tmp_path / "photos/kathy.jpg"), "x"],
            ]
        )
    with open_console(page, simulator.directory / "dmv") as base_url:
        page.goto(f"{base_url}/files")
        assert_accessible(page, "files-empty")
        assert upload_export(page, "Enrol", export_path, photo_directory=tmp_path / "photos") == {}
        expect(page.locator(".notice")).to_contain_text("“Order of dates”")
        assert_accessible(page, "job-failed")
        page.get_by_label("Order of dates").select_option("mdy")
        page.get_by_label("Delete the records that the file lacks").check()
        assert run_job_step(page, "Repeat the dry run") == {"To add": 2, "To delete": 1, "Rejected": 1}
        assert read_table(page, "Columns")[MARKUP] == "Not used"
        assert simulator.list_record_ids("dmv") == {"absent"}
        assert_accessible(page, "job-dry-run")

        form = page.locator("#run-form").evaluate("form => Object.fromEntries(new FormData(form))")
        assert page.request.post(f"{page.url}/run", form=form).status == 409
        page.get_by_label("Delete 1 record", exact=True).check()
        assert run_job_step(page, "Enrol the file") == {"Added": 2, "Deleted": 1, "Rejected": 1}
        assert simulator.list_record_ids("dmv") == {"1", "2"}
        assert b"Ben Cho" in download_file(page, "Download the rejects")
        results = download_file(page, "Download the results").decode().splitlines()
        assert (results[1], results[-1]) == ("2,1,accepted,", ",absent,deleted,")
        assert list_file_names(temporary_directory) == ["rejects.csv", "results.csv"]
        assert_accessible(page, "job-finished")
        page.get_by_role("link", name="Back to the files").click()
        assert_accessible(page, "files")
        page.locator("tbody a").click()
        click_button(page, "Delete the upload now")
        expect(page.get_by_text("No uploads")).to_be_visible()
        assert not list(temporary_directory.iterdir())


def test_a_stopped_job_resumes_and_erases_photos_only_after_a_confirmation(simulator, page, tmp_path):
    enroll_people(simulator, "dmv", a=CAMERA_PERSON)
    with open_console(page, simulator.directory / "dmv"):
        counts = upload_export(page, "Enrol", write_export(tmp_path, {"a": ANN, "b": BEN}))
        assert counts == {"To add": 1, "Photos to erase": 1}
        release_event = threading.Event()
        simulator.network.hooks["BulkEnroll"] = lambda invoke: release_event.wait(120) and invoke()
        page.get_by_label("Erase 1 enrolled photo").check()
        click_button(page, "Enrol the file")
        with page.expect_navigation():
            click_button(page, "Stop")
        release_event.set()
        expect(page.locator("h1 + .badge")).to_have_text("Stopped")
        run_job_step(page, "Resume")
        expect(page.locator("h1 + .badge")).to_have_text("Finished")
        assert simulator.list_record_ids("dmv") == {"a", "b"}


def test_a_reconciliation_shows_progress_and_resumes_after_an_outage(
    simulator, page, tmp_path, temporary_directory
):
    enroll_people(simulator, "dmv", a=CAMERA_PERSON, b=ANN)
    (tmp_path / "export").mkdir()
    export_path = write_export(tmp_path / "export", {"a": CAMERA_PERSON, "b": BEN})
    archive_path = shutil.make_archive(tmp_path / "photos", "zip", tmp_path / "export")
    with open_console(page, simulator.directory / "bank"):
        assert upload_export(page, "Reconcile", export_path, photo_archive=archive_path) == {"To check": 2}
        page.get_by_label("Question").select_option("dmv")
        page.get_by_label("Compare").select_option("biographic")
        expect(page.get_by_role("button", name="Reconcile the file")).to_be_hidden()
        run_job_step(page, "Repeat the dry run")
        assert_accessible(page, "job-reconcile")

        release_event = threading.Event()
        simulator.network.hooks["Reconcile"] = lambda invoke: release_event.wait(120) and invoke()
        click_button(page, "Reconcile the file")
        expect(page.get_by_text("0 of 2 rows")).to_be_visible()
        assert_accessible(page, "job-running")
        simulator.kill_parties("bank")
        release_event.set()
        expect(page.get_by_text("PARTY_UNAVAILABLE")).to_be_visible()

        simulator.restart_stopped_parties()
        assert run_job_step(page, "Resume") == {"Matched": 1, "Not matched": 1}
        rows = csv.DictReader(io.StringIO(download_file(page, "Download the results").decode()))
        assert [(row["id"], row["result"]) for row in rows] == [("a", "match"), ("b", "no_match")]
    assert not list(temporary_directory.iterdir())
