"""Each page's job in Chromium, with `fedid console` against a real federation and three encrypted checks."""

import csv
import io
import json
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from fedid_cli.demo import sample_people
from tests.support.console_browser import (
    CAMERA_PERSON,
    MARKUP,
    assert_accessible,
    browser,
    build_license_back,
    build_upload,
    click_button,
    decide_case,
    download_file,
    page,
    read_table,
    run_job_step,
    sign_in,
    submit_check,
    take_photo,
    upload_export,
)
from tests.support.console_server import start_console
from tests.support.csv_exports import write_export

__all__ = ["browser", "page"]

pytestmark = pytest.mark.slow

RECORD_ID = "S87457446"
GALLERY = {RECORD_ID: CAMERA_PERSON, "D-1004": sample_people.build_second_license_record().person}


@contextmanager
def open_console_process(page, *arguments):
    with start_console(*arguments) as console:
        yield sign_in(page, console.sign_in_url)


def test_staff_enroll_check_review_and_reconcile_in_the_console(federation, page, tmp_path):
    export_directory = tmp_path / "export"
    export_directory.mkdir()
    export_path = write_export(export_directory, GALLERY)
    with open_console_process(
        page, "--as", federation.directory / "dmv", "--records", export_path
    ) as base_url:
        assert upload_export(page, "Enrol", export_path, photo_directory=export_directory) == {"To add": 2}
        assert run_job_step(page, "Enrol the file") == {"Added": 2}
        assert federation.list_record_ids("dmv") == set(GALLERY)

        with federation.create_client("dmv") as dmv:
            list(dmv.find_duplicates())
        page.goto(f"{base_url}/cases?query=D-1004")
        page.locator("tbody a").click()
        expect(page.locator("td mark").first).to_have_text("Dana")
        expect(page.locator("td img")).to_have_count(2)
        assert_accessible(page, "federation-case")
        decide_case(page, "Confirm", MARKUP, "D-1004")
        expect(page.locator(".properties")).to_contain_text(MARKUP)
        expect(page.locator("h1 + .badge")).to_have_text("Confirmed")

    with open_console_process(page, "--as", federation.directory / "bank") as base_url:
        page.get_by_label("Issued by").select_option("dmv")
        page.get_by_label("Or upload the back of a licence").set_input_files(
            build_upload(build_license_back())
        )
        expect(page.locator("#document-summary")).to_contain_text(RECORD_ID)
        take_photo(page)
        assert submit_check(page) == "Verified"
        assert set(read_table(page, "Findings").values()) == {"Agrees", "Valid"}
        assert_accessible(page, "federation-check")
        (tmp_path / "answer.json").write_bytes(download_file(page, "Download the receipt"))
        (tmp_path / "authority.pub").write_text(federation.run_cli("keys", "public", "--as", "bank").stdout)
        verification = federation.run_cli(
            "receipt", "verify", tmp_path / "answer.json", "--key", tmp_path / "authority.pub"
        )
        assert verification.returncode == 0, verification.stderr
        receipt_id = json.loads((tmp_path / "answer.json").read_text())["receipt_id"]

        with page.expect_popup() as popup:
            page.get_by_role("link", name="The customer disputes this").click()
        click_button(popup.value, "Send the dispute")
        expect(popup.value.get_by_role("heading", name="The dispute was sent")).to_be_visible()
        popup.value.close()

        upload_export(page, "Reconcile", export_path, photo_directory=export_directory)
        page.get_by_label("Question").select_option("dmv")
        assert run_job_step(page, "Repeat the dry run") == {"To check": 2}
        assert run_job_step(page, "Reconcile the file") == {"Matched": 1, "To review": 1}
        rows = csv.DictReader(io.StringIO(download_file(page, "Download the results").decode()))
        assert [row["record_status"] for row in rows] == ["valid", "fraud"]

        page.goto(f"{base_url}/activity?method=Verify&receipt_id={receipt_id}")
        expect(page.locator("#log tbody tr")).to_contain_text(["client/bank"])
        assert read_table(page, "Federation")["Matcher"] == "Online"
        assert_accessible(page, "federation-activity")
