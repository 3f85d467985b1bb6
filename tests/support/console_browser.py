"""Drives the console's pages in Chromium, whose camera shows a sample person."""

import io
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import zxingcpp
from axe_playwright_python.sync_playwright import Axe
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from fedid_cli.demo import sample_people
from fedid_console.settings import ConsoleSettings
from tests.support.console_server import serve_console_in_thread
from tests.support.federation import TIMEOUT_SECONDS

MARKUP = '<img src=x class=injected onerror="document.title=7"><b class=injected>'
CAMERA_PERSON = sample_people.build_record(3).person
"""The camera shows another photo of this person."""
LICENSE_NUMBER = "S874-57-446"
LICENSE_BARCODE = (
    "@\n\x1e\rANSI 636055090001DL00310200DLDAQS87457446\nDCSLINDQVIST\nDACKATHERINE\nDBB03191984\n"
    "DBA03192099\nDAG254 SAVAGE RIVER RD STE 120\nDAIMACON\nDAJGA\nDAK312010000\nDCGUSA\r"
)
_VIEWPORT_WIDTHS = (768, 1280)
_TIMEOUT_MILLISECONDS = 1000 * float(os.environ.get("CONSOLE_TIMEOUT_SECONDS", TIMEOUT_SECONDS))


# Playwright occupies the thread's event loop, so it must not outlive the module that uses it.
@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    video_path = tmp_path_factory.mktemp("camera") / "camera.mjpeg"
    frame = Image.open(io.BytesIO(sample_people.read_photo(3, sample_people.STANDING_PHOTO)))
    frame.crop((0, 0, frame.width, frame.width * 3 // 4)).resize((960, 720)).save(
        video_path, "JPEG", quality=92
    )
    arguments = [
        "--use-fake-device-for-media-stream",
        "--use-fake-ui-for-media-stream",
        f"--use-file-for-fake-video-capture={video_path}",
        "--disable-gpu",
    ]
    expect.set_options(timeout=_TIMEOUT_MILLISECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)


@pytest.fixture
def page(browser):
    """A new tab. The test fails if a script throws, or if a page violates its Content Security Policy."""
    errors = []
    with browser.new_context(reduced_motion="reduce") as context:
        context.set_default_timeout(_TIMEOUT_MILLISECONDS)
        tab = context.new_page()
        tab.on("pageerror", errors.append)
        tab.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        yield tab
    assert not errors


@contextmanager
def open_console(page, agency_directory, *export_paths):
    """Serve a console in a thread, as the simulator requires, and sign `page` in. Yields its base URL."""
    settings = ConsoleSettings(agency_directory=agency_directory, export_paths=export_paths)
    with serve_console_in_thread(settings) as urls:
        yield sign_in(page, urls[-1])


def sign_in(page, sign_in_url):
    """Open a one-time URL, and return the base URL of the console's pages."""
    page.goto(sign_in_url)
    return page.url.rpartition("/")[0]


def assert_accessible(page, name):
    """Assert that axe finds no violation, that no markup was injected, and that the page fits each width.

    If CONSOLE_SCREENSHOTS names a directory, a screenshot of each width is saved there.
    """
    page.wait_for_load_state()
    assert page.locator(".injected").count() == 0
    for width in _VIEWPORT_WIDTHS:
        page.set_viewport_size({"width": width, "height": 800})
        if directory := os.environ.get("CONSOLE_SCREENSHOTS"):
            page.screenshot(path=Path(directory, f"{name}-{width}.png"), full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, f"{name} overflows {width} px"
    results = Axe().run(page)
    assert results.violations_count == 0, f"{name}: {results.generate_report()}"


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def build_upload(content, name="photo.jpg"):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def build_license_back(barcode_text=LICENSE_BARCODE):
    """Return a slightly rotated JPEG of a card with a PDF417 barcode."""
    barcode = zxingcpp.create_barcode(barcode_text.encode(), zxingcpp.BarcodeFormat.PDF417)
    card, jpeg = Image.new("L", (1600, 1000), 225), io.BytesIO()
    card.paste(Image.fromarray(np.asarray(barcode.to_image(scale=4))), (200, 300))
    card.rotate(1.5, Image.Resampling.BICUBIC, fillcolor=90).save(jpeg, "JPEG", quality=80)
    return jpeg.getvalue()


def take_photo(page, start_button="Use camera"):
    click_button(page, start_button)
    click_button(page, "Take photo")
    expect(page.get_by_alt_text("The photo to check")).to_be_visible()


def submit_check(page):
    """Run the check, and return the heading of its result or its error."""
    with page.expect_response("**/check"):
        click_button(page, "Run the check")
    return page.locator("#result h2").first.inner_text()


def read_table(page, heading):
    """Map the first cell of each row to its second, in the table of the section that has `heading`."""
    section = page.locator("section", has=page.get_by_role("heading", name=heading, exact=True))
    rows = section.locator("tbody tr").evaluate_all(
        "rows => rows.map(r => [...r.cells].map(c => c.innerText))"
    )
    return {cells[0]: cells[1] for cells in rows}


def download_file(page, link_name):
    with page.expect_download() as download:
        page.get_by_role("link", name=link_name).click()
    return download.value.path().read_bytes()


def upload_export(page, action, export_path, *, photo_directory=None, photo_archive=None):
    """Upload an export on the Files page, and wait for its dry run."""
    page.get_by_role("link", name="Files", exact=True).click()
    page.get_by_role("radio", name=action).check()
    page.get_by_label("Export", exact=True).set_input_files(export_path)
    if photo_directory:
        page.get_by_label("Directory of photos").set_input_files(photo_directory)
    if photo_archive:
        page.get_by_label("Or a ZIP archive").set_input_files(photo_archive)
    return run_job_step(page, "Upload and preview")


def run_job_step(page, button_name):
    """Click a button that starts a run, wait until that ends, and return its counts by label."""
    with page.expect_navigation():
        click_button(page, button_name)
    page.get_by_role("button", name="Delete the upload now").wait_for()
    page.wait_for_load_state()
    labels, counts = (page.locator(f".statistics {tag}").all_inner_texts() for tag in ("dt", "dd"))
    return {label: int(count) for label, count in zip(labels, counts, strict=True) if count != "0"}


def decide_case(page, decision, note="", fraudulent_id=None):
    page.get_by_role("radio", name=decision).check()
    if fraudulent_id:
        page.get_by_role("checkbox", name=fraudulent_id, exact=True).check()
    page.get_by_label("Note").fill(note)
    with page.expect_navigation():
        click_button(page, "Record the decision")
