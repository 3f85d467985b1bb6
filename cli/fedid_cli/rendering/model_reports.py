"""The tables and progress bars of the commands that train, calibrate and evaluate bundles."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from fedid_cli.rendering.output import create_progress_bar

if TYPE_CHECKING:
    from fedid_training.calibration.calibrate import CalibrationReport
    from fedid_training.progress import ProgressTracker

_Item = TypeVar("_Item")


@contextmanager
def open_progress_tracker() -> "Iterator[ProgressTracker]":
    with create_progress_bar() as bar:

        def track_progress(items: Sequence[_Item], description: str, /) -> Iterable[_Item]:
            task = bar.add_task(description)
            yield from bar.track(items, task_id=task)
            bar.remove_task(task)

        yield track_progress


def print_table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(heading, overflow="fold") for heading in headings), title=title)
    for row in rows:
        table.add_row(*row)
    Console(markup=False).print(table)


def print_calibration_report(report: "CalibrationReport") -> None:
    """Print the false negative rate of each mode, for Verify and for each gallery size."""
    verify_rates = (
        "refused" if mode.is_lead else f"{result.verify_fnmr:.1%}" for mode, result in report.modes.items()
    )
    rows = [("Verify", *verify_rates)]
    results = report.modes.values()
    for size in sorted({size for result in results for size in result.search_fnir}):
        rates = (result.search_fnir.get(size) for result in results)
        cells = ("refused" if rate is None else f"{rate:.1%}" for rate in rates)
        suffix = ", extrapolated" * any(size in result.extrapolated for result in results)
        rows.append((f"Search up to {size:,}{suffix}", *cells))
    print_table("Genuine people, or true leads, missed", ("", *(mode.value for mode in report.modes)), rows)
    pairs = ", ".join(f"{kind} {count:,}" for kind, count in report.impostor_pairs.items())
    print(f"Impostor pairs: {pairs}.\n{report.note}")
