"""The Check page in Chromium, against the simulator."""

import io
import json

import pytest
from PIL import Image
from playwright.sync_api import expect

from fedid_cli.demo import sample_people
from tests.support.case_workflows import call_as, list_cases
from tests.support.console_browser import (
    CAMERA_PERSON,
    LICENSE_BARCODE,
    LICENSE_NUMBER,
    MARKUP,
    assert_accessible,
    browser,
    build_license_back,
    build_upload,
    click_button,
    download_file,
    open_console,
    page,
    read_table,
    submit_check,
    take_photo,
)
from tests.support.record_statuses import build_record, enroll_records

__all__ = ["browser", "page"]

pytestmark = pytest.mark.slow


@pytest.fixture
def check_page(simulator, page):
    enroll_records(simulator, build_record("D-1003", CAMERA_PERSON, numbers=[LICENSE_NUMBER]))
    with open_console(page, simulator.directory / "bank"):
        page.get_by_label("Issued by").select_option("dmv")
        yield page


def test_typed_details_lead_through_a_retake_a_review_and_a_dispute(simulator, check_page):
    page = check_page
    assert_accessible(page, "check-empty")
    page.get_by_label("Full name").fill("Katherine Lindqvist")
    page.get_by_label("Date of birth").fill("03/04/1984")
    page.get_by_label("Document number").fill("s874 57 446")
    page.get_by_label("Your reference").fill(MARKUP)
    blank_photo = io.BytesIO()
    Image.effect_noise((400, 400), 30).save(blank_photo, "JPEG")
    page.get_by_label("Upload a photo").set_input_files(build_upload(blank_photo.getvalue()))
    assert submit_check(page) == "The photo can't be used"
    assert_accessible(page, "check-retake")
    take_photo(page, "Retake the photo")
    assert submit_check(page) == "Complete or correct the details"
    expect(page.get_by_label("Date of birth")).to_have_attribute("aria-invalid", "true")
    page.get_by_label("Date of birth").fill("19 March 1984")
    assert submit_check(page) == "Verified"
    assert read_table(page, "Findings")["Record status"] == "Valid"
    assert_accessible(page, "check-verified")

    click_button(page, "Edit the details")
    page.get_by_label("Full name").fill("Katherine Moss")
    assert submit_check(page) == "Needs review"
    assert read_table(page, "Findings")["Family name"] == "Differs"
    expect(page.locator("#result")).to_contain_text("Ask for the document that shows a change of name")
    assert_accessible(page, "check-review")
    receipt_id = json.loads(download_file(page, "Download the receipt"))["receipt_id"]

    # An unchanged repeat is the same check, and opens no second case.
    click_button(page, "Edit the details")
    assert submit_check(page) == "Needs review"
    [case] = list_cases(simulator, "bank")
    assert (case.check.receipt_id, case.check.case_reference) == (receipt_id, MARKUP)

    dispute_url = page.get_by_role("link", name="The customer disputes this").evaluate("link => link.href")
    assert download_file(page, "Save the photo").startswith(b"\xff\xd8")
    page.goto(page.get_by_role("link", name="Case 1").evaluate("link => link.href"))
    expect(page.locator(".properties")).to_contain_text(MARKUP)
    assert_accessible(page, "case-review")
    page.goto(dispute_url + "0")
    click_button(page, "Send the dispute")
    expect(page.get_by_role("heading", name="The dispute was not sent")).to_be_visible()
    assert_accessible(page, "dispute-error")
    page.goto(dispute_url)
    click_button(page, "Send the dispute")
    expect(page.get_by_role("heading", name="The dispute was sent")).to_be_visible()
    assert_accessible(page, "dispute-sent")
    assert list_cases(simulator, "bank", kinds=["dispute_sent"])[0].check.receipt_id == receipt_id


def test_a_scanned_or_uploaded_licence_supplies_the_details_and_the_number(simulator, check_page):
    page = check_page
    license_input = page.get_by_label("Or upload the back of a licence")
    license_input.set_input_files(build_upload(CAMERA_PERSON.photo))
    expect(page.locator("#document-error")).to_contain_text("No barcode could be read")
    license_input.set_input_files(build_upload(build_license_back()))
    expect(page.locator("#document-summary")).to_contain_text("KATHERINE LINDQVIST, born 1984-03-19")
    take_photo(page)
    assert_accessible(page, "check-filled")
    page.get_by_label("Full name").fill("Victor Hale")
    assert submit_check(page) == "The details contradict the document"
    page.get_by_label("Full name").fill("")
    call_as(simulator, "dmv", "update_status", "D-1003", status="lost_or_stolen")
    assert submit_check(page) == "Needs review"
    expect(page.locator("#result")).to_contain_text("Don't accept this document.")
    assert_accessible(page, "check-stolen")

    click_button(page, "Next person")
    expect(page.get_by_label("Scan a document")).to_have_value("")
    expect(page.get_by_text("No photo yet")).to_be_visible()
    page.get_by_label("Scan a document").focus()
    for line in LICENSE_BARCODE.replace("\x1e", "").splitlines():
        page.keyboard.insert_text(line)
        page.keyboard.press("Control+j")  # A scanner's line feed.
    expect(page.locator("#document-summary")).to_contain_text("number S87457446")
    stranger_photo = sample_people.read_photo(sample_people.NONMATED_FACE, sample_people.PORTRAIT_PHOTO)
    page.get_by_label("Upload a photo").set_input_files(build_upload(stranger_photo))
    assert submit_check(page) == "Not verified"
    assert read_table(page, "Findings")["Record status"] == "Withheld"
    assert_accessible(page, "check-no-match")


def test_a_search_works_by_keyboard_and_an_outage_is_not_a_result(simulator, check_page):
    page = check_page

    def tab_to(locator):
        for _ in range(40):
            page.keyboard.press("Tab")
            if locator.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"40 presses of Tab didn't reach {locator}")

    page.reload()
    tab_to(page.get_by_role("button", name="Use camera"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Take photo")).to_be_focused()
    page.keyboard.press("Enter")
    for label, text in (("Full name", CAMERA_PERSON.name), ("Date of birth", CAMERA_PERSON.date_of_birth)):
        tab_to(page.get_by_label(label))
        page.keyboard.type(text)
    tab_to(page.get_by_role("radio", name="Verify a document"))
    page.keyboard.press("ArrowDown")
    tab_to(page.get_by_role("button", name="Run the check"))
    simulator.kill_parties("matcher")
    page.keyboard.press("Enter")
    expect(page.locator("#result")).to_be_focused()
    expect(page.locator("#result h2")).to_have_text("The check couldn't run")
    assert_accessible(page, "check-outage")

    simulator.restart_stopped_parties()
    tab_to(page.get_by_label("Purpose"))
    page.keyboard.press("Enter")
    expect(page.locator("#result h2").first).to_have_text("Known")
    assert_accessible(page, "check-search")
