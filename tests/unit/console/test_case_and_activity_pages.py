"""The pages of cases and of activity in Chromium, against the simulator, for each role."""

import pytest
from playwright.sync_api import expect

from fedid_cli.demo import sample_people
from fedid_console.pages import cases as case_pages
from tests.support.case_workflows import LEAD_OPTIONS, call_as, grant_leads, list_cases
from tests.support.console_browser import (
    CAMERA_PERSON,
    MARKUP,
    assert_accessible,
    browser,
    click_button,
    decide_case,
    open_console,
    page,
    read_table,
)
from tests.support.csv_exports import write_export
from tests.support.people import ANN, BEN, enroll_people
from tests.support.record_statuses import verify_person
from tests.support.staff import add_staff_member

__all__ = ["browser", "page"]

pytestmark = pytest.mark.slow

ALIAS_ID = "<b class=injected>D-1004"
GALLERY = {
    "D-1003": CAMERA_PERSON,
    ALIAS_ID: sample_people.build_person(
        3, photo_kind=sample_people.STANDING_PHOTO, name=f"Dana Moss {MARKUP}", date_of_birth="1986-10-02"
    ),
    "D-2001": ANN,
    "D-2002": ANN,
    "D-2003": BEN,
}


@pytest.fixture
def export_path(simulator, tmp_path):
    """The export of a gallery that has an alias case and a duplicate case."""
    enroll_people(simulator, "dmv", **GALLERY)
    with simulator.create_client("dmv") as dmv:
        list(dmv.find_duplicates())
    return write_export(tmp_path, GALLERY)


@pytest.fixture
def open_console_as(simulator, page, export_path, tmp_path_factory):
    def open_staff_console(name, role):
        directory = tmp_path_factory.mktemp("staff")
        add_staff_member(simulator, directory, name, role).close()
        return open_console(page, directory, export_path)

    return open_staff_console


def open_case(page, kind):
    page.get_by_role("link", name="Reviews and cases").click()
    page.get_by_label("Kind").select_option(kind)
    with page.expect_navigation():
        click_button(page, "Filter")
    page.locator("tbody a").click()
    page.locator(".comparison").wait_for()


def test_two_investigators_confirm_an_alias_and_the_log_names_them(simulator, page, open_console_as):
    with open_console_as(f"R. Vega {MARKUP}", "investigator"):
        open_case(page, "alias")
        assert {"Dana", "Lindqvist", "1986"} <= set(page.locator("td mark").all_inner_texts())
        assert "Macon" not in page.locator("td mark").all_inner_texts()
        assert (
            page.locator("td img").evaluate_all("images => images.map(i => i.naturalWidth > 0)") == [True] * 2
        )
        expect(page.locator(".comparison")).to_contain_text(MARKUP)
        decide_case(page, "Confirm", MARKUP)
        expect(page.get_by_role("heading", name="The case was not changed")).to_be_visible()
        expect(page.get_by_label("Note")).to_have_value(MARKUP)
        assert_accessible(page, "case-error")
        decide_case(page, "Confirm", MARKUP, ALIAS_ID)
        expect(page.get_by_role("heading", name="A second person must confirm this")).to_be_visible()
        assert_accessible(page, "case-pending")

    with open_console_as("T. Osei", "investigator"):
        open_case(page, "alias")
        decide_case(page, "Confirm", "The same scar.", ALIAS_ID)
        expect(page.get_by_text("Confirmed by T. Osei.")).to_be_visible()
        assert_accessible(page, "case-closed")
        assert verify_person(simulator, GALLERY[ALIAS_ID], id=ALIAS_ID).record_status == "fraud"
        with page.expect_navigation():
            click_button(page, "Reopen the case")
        assert not list_cases(simulator, "dmv", kinds=["alias"])[0].closed

        call_as(simulator, "dmv", "search", BEN, purpose="kyc", mode="biographic")
        page.get_by_role("link", name="Activity").click()
        expect(page.locator(".chart rect")).to_have_count(1)
        assert_accessible(page, "activity")
        page.get_by_label("Action").select_option("CloseCase")
        with page.expect_navigation():
            click_button(page, "Filter")
        assert set(page.locator("#log td:nth-child(2)").all_inner_texts()) == {"T. Osei", f"R. Vega {MARKUP}"}


def test_the_queue_pages_and_filters_and_a_lead_gets_a_reply(simulator, page, export_path, monkeypatch):
    grant_leads(simulator)
    call_as(simulator, "bank", "identify", BEN, **LEAD_OPTIONS)
    simulator.advance_clock(30)
    with open_console(page, simulator.directory / "dmv", export_path) as base_url:
        page.goto(f"{base_url}/cases")
        assert_accessible(page, "cases")
        monkeypatch.setattr(case_pages, "PAGE_SIZE", 2)
        page.goto(f"{base_url}/cases?order=newest")
        assert page.locator("tbody a").all_inner_texts() == ["Case 3", "Case 2"]
        page.get_by_role("link", name="Next page").click()
        expect(page.locator("tbody a")).to_have_text(["Case 1"])
        page.get_by_role("searchbox").fill(f'">{MARKUP}')
        click_button(page, "Filter")
        expect(page.get_by_text("No case matches these filters")).to_be_visible()
        assert_accessible(page, "cases-empty")

        open_case(page, "lead")
        decide_case(page, "Clear", "A customer of both.")
        page.get_by_label("Reply", exact=True).select_option("no_fraud_found")
        click_button(page, "Send the reply")
        expect(page.get_by_text("Sent: No fraud was found.")).to_be_visible()
        assert_accessible(page, "case-lead")
        export_path.unlink()
        page.reload()
        expect(page.get_by_role("heading", name="The agency's export can't be read")).to_be_visible()

    simulator.advance_clock(30)
    with open_console(page, simulator.directory / "bank") as base_url:
        page.goto(f"{base_url}/cases/1")
        expect(page.locator(".properties")).to_contain_text("No fraud was found")
        simulator.kill_parties("matcher")
        simulator.advance_clock(60)
        page.goto(f"{base_url}/activity")
        assert read_table(page, "Federation")["Matcher"] == "Offline"
        assert_accessible(page, "activity-outage")
        simulator.kill_parties("authority")
        page.reload()
        expect(page.get_by_role("heading", name="Its state is unknown")).to_be_visible()
        expect(page.get_by_role("heading", name="Who did what")).to_be_visible()


def test_each_role_is_shown_and_allowed_only_its_own_pages(page, open_console_as):
    def list_navigation():
        return page.get_by_role("navigation", name="Main").get_by_role("link").all_inner_texts()

    with open_console_as("A. Clerk", "clerk") as base_url:
        assert list_navigation() == ["Check", "Files", "Activity"]
        assert page.locator("option[value=alias]").count() == 0
        page.goto(f"{base_url}/files")
        assert page.get_by_role("radio", name="Enrol").count() == 0
        headers = {"X-CSRF-Token": page.locator("[name=csrf_token]").first.input_value()}
        upload = {"export": {"name": "a.csv", "mimeType": "text/csv", "buffer": b"id,name\n1,Ann Lee\n"}}
        assert page.request.post(f"{base_url}/files/enroll", headers=headers, multipart=upload).status == 403
        page.goto(f"{base_url}/activity")
        assert page.locator("#log").count() == 0
        assert [page.goto(f"{base_url}{path}").status for path in ("/cases", "/cases/1")] == [403, 403]
        assert_accessible(page, "forbidden")

    with open_console_as("An Auditor", "auditor") as base_url:
        assert list_navigation() == ["Reviews and cases", "Activity"]
        open_case(page, "duplicate")
        assert page.locator("main button").count() == 0
        statuses = [page.goto(f"{base_url}{path}").status for path in ("/check", "/files", "/cases/99")]
        assert statuses == [403, 403, 404]
