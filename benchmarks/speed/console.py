"""Times the console in Chromium: python -m benchmarks.speed.console [GALLERY_RECORDS [CHECK_ROUNDS]]

The agency has 10,000 cases and an export of 100,000 rows. GALLERY_RECORDS of those rows are also enrolled, by
default all, which takes about 10 GB of disk. CHECK_ROUNDS=0 measures only the page loads.
"""

import csv
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from benchmarks.speed.federation import BenchmarkFederation, run_benchmark_federation, time_call
from fedid import CaseKind, Record
from fedid_agency.fraud.case_record import build_case_record
from fedid_agency.fraud.case_store import CaseStore
from fedid_agency.gallery.store import GalleryStore
from fedid_agency.settings import AgencySettings
from fedid_cli.demo import sample_people
from fedid_cli.local import scaffold
from fedid_core.storage.secret import RootSecret

MAX_PAGE_LOAD_SECONDS = 1.0
MAX_CHECK_RATIO = 1.2
_EXPORT_ROW_COUNT = 100_000
_CASE_COUNT = 10_000
_LOAD_ROUND_COUNT = 7
_TIMEOUT_MILLISECONDS = 600_000
_PAGE_PATHS = (
    "/check",
    "/check/dispute",
    "/cases",
    "/cases?state=all&order=newest&kind=alias",
    "/cases?query=7",
    f"/cases/{_CASE_COUNT}",
    "/files",
    "/activity",
)
_READ_TIMING_SCRIPT = """() => {
    const [timing] = performance.getEntriesByType("navigation");
    return [timing.responseEnd / 1000, timing.loadEventStart / 1000];
}"""
# Resolves to the seconds from the click until the result is in the page.
_RUN_CHECK_SCRIPT = """() => new Promise((resolve) => {
    const [form, result] = ["check-form", "result"].map((id) => document.getElementById(id));
    form.dispatchEvent(new Event("input"));
    const startedAt = performance.now();
    new MutationObserver(() => result.firstChild && resolve((performance.now() - startedAt) / 1000))
        .observe(result, { childList: true });
    form.requestSubmit();
})"""


def _write_export(directory: Path) -> Path:
    (directory / "photo.jpg").write_bytes(sample_people.build_record(3).person.photo)
    with (directory / "export.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "name", "address", "dob", "photo"])
        writer.writerows(
            [number, "Ana Ruiz", f"{number + 1} Elm St, Boston MA 02134", "1980-03-04", "photo.jpg"]
            for number in range(_EXPORT_ROW_COUNT)
        )
    return directory / "export.csv"


def _add_cases(federation: BenchmarkFederation) -> None:
    federation.stop_parties(["dmv"])
    settings = AgencySettings.from_file(federation.directory / "dmv" / scaffold.CONFIG_FILE)
    root_secret = RootSecret(settings.secret)
    store = GalleryStore(settings.data, root_secret, federation.bundle)
    records = [store.get_metadata(location) for location in store.location_by_key.values()]
    kinds = (CaseKind.CASE_KIND_DUPLICATE, CaseKind.CASE_KIND_ALIAS)
    CaseStore(settings.data, root_secret, store).save_records(
        [
            build_case_record(kinds[n % 2], [records[n % len(records)], records[(n + 1) % len(records)]])
            for n in range(_CASE_COUNT)
        ]
    )
    federation.start_parties(["dmv"])
    federation.wait_until_ready()


@contextmanager
def _open_console(page: Page, *arguments: object) -> Iterator[str]:
    """Start `fedid console`, sign `page` in, and yield the base URL of the pages."""
    command = [sys.executable, "-m", "fedid_cli", "console", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            page.goto(process.stdout.readline().strip())
            yield page.url.rpartition("/")[0]
        finally:
            process.terminate()


def _print_page_loads(page: Page, base_url: str) -> None:
    started_at = time.perf_counter()
    page.goto(f"{base_url}/cases/1")
    page.locator(".comparison").wait_for()
    print(f"The export was indexed {time.perf_counter() - started_at:.1f} s after the console started.")
    print(f"Seconds (target: under {MAX_PAGE_LOAD_SECONDS}): median response, median load, slowest load")
    for path in _PAGE_PATHS:
        timings = []
        for _ in range(_LOAD_ROUND_COUNT):
            if not ((response := page.goto(base_url + path)) and response.ok):
                raise RuntimeError(f"{path} didn't load")
            timings.append(page.evaluate(_READ_TIMING_SCRIPT))
        response_seconds, load_seconds = zip(*timings, strict=True)
        medians = f"{statistics.median(response_seconds):.2f}  {statistics.median(load_seconds):.2f}"
        print(f"{medians}  {max(load_seconds):.2f}  {path}")


def _print_check_ratio(federation: BenchmarkFederation, page: Page, round_count: int) -> None:
    """Alternate between the console and the client, so that the machine's load affects both equally."""
    person = federation.genuine_probe
    with federation.create_client("dmv") as dmv:
        dmv.enroll(Record(id="console", person=federation.enrolled_person))
    federation.wait_for_index()
    for name in ("name", "date_of_birth", "address"):
        page.locator(f"#{name}").fill(getattr(person, name))
    page.locator("#document_number").fill("console")
    page.locator("#agency").select_option("dmv")
    page.locator("#photo").set_input_files(
        {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": person.photo}
    )
    console_seconds, client_seconds = [], []
    with federation.create_client("bank") as bank:

        def verify_person() -> object:
            return bank.verify(
                person, agency="dmv", document_number="console", purpose="kyc", review=True, findings=True
            )

        for _ in range(round_count + 1):
            client_seconds.append(time_call(verify_person, expected=True))
            console_seconds.append(page.evaluate(_RUN_CHECK_SCRIPT))
            if (outcome := page.locator("#result h2").first.inner_text()) != "Verified":
                raise RuntimeError(f'The console showed "{outcome}", but "Verified" was expected')
            page.get_by_role("button", name="Edit the details").click()
    console, client = statistics.median(console_seconds[1:]), statistics.median(client_seconds[1:])
    times = f"client {client:.2f} s, console {console:.2f} s"
    print(f"Verify: {times}, {console / client:.2f} times (target: at most {MAX_CHECK_RATIO})")


def main(gallery_record_count: int = _EXPORT_ROW_COUNT, check_round_count: int = 10) -> None:
    with run_benchmark_federation() as federation:
        federation.agencies = ("dmv",)  # type: ignore[assignment]  # One node gets all the records.
        federation.grow_galleries(gallery_record_count)
        _add_cases(federation)
        export_path = _write_export(federation.directory)
        federation.wait_for_index()
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.set_default_timeout(_TIMEOUT_MILLISECONDS)
            with _open_console(
                page, "--as", federation.directory / "dmv", "--records", export_path
            ) as base_url:
                _print_page_loads(page, base_url)
            if check_round_count:
                with _open_console(page, "--as", federation.directory / "bank"):
                    _print_check_ratio(federation, page, check_round_count)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
