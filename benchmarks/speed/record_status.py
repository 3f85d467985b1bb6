"""Times a sync that changes statuses against an unchanged one, and a recheck against a bulk Verify.

    python -m benchmarks.speed.record_status --rows 20000 --receipts 100000

The rows have no photos, which makes the unchanged sync and the bulk Verify as fast as they can be. Each
figure is given in elapsed time, and in the CPU time of the command and all the parties.
"""

import base64
import csv
import random
import statistics
from collections.abc import Iterable, Sequence
from itertools import cycle
from pathlib import Path

import typer

from benchmarks.speed.commands import CommandMeasurement, measure_command
from benchmarks.speed.federation import BenchmarkFederation, run_benchmark_federation
from fedid.v1.common_pb2 import Signed
from fedid_training.synthetic.identities import IdentityGenerator

_CHANGED_FRACTION = 0.05
_SYNC_REPEAT_COUNT = 3
_PARTIES = ("bank", "authority", "matcher")
_EXPORT_HEADINGS = ("id", "name", "address", "dob", "expires", "document_number", "status")


def _write_csv(path: Path, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(headings)
        writer.writerows(rows)


def _generate_rows(row_count: int) -> list[list[str]]:
    generator, rows = IdentityGenerator("record status"), []
    for number in range(row_count):
        person = generator.generate_identity().to_person()
        expires = f"{2050 + number % 8}-{1 + number % 12:02}-{1 + number % 28:02}"
        rows.append(
            [
                str(number),
                person.name,
                person.address,
                person.date_of_birth,
                expires,
                f"S{number:08}",
                "valid",
            ]
        )
    return rows


def _measure_sync(
    federation: BenchmarkFederation, rows: list[list[str]], changed_count: int
) -> CommandMeasurement:
    _write_csv(federation.directory / "export.csv", _EXPORT_HEADINGS, rows)
    federation.wait_for_index()
    sync = measure_command(federation, "enroll", "export.csv", "--sync", "--as", "dmv")
    if (sync.output["updated"], sync.output["unchanged"]) != (changed_count, len(rows) - changed_count):
        raise RuntimeError(f"The sync reported {sync.output}, but {changed_count} rows changed")
    return sync


def _compare_syncs(federation: BenchmarkFederation, rows: list[list[str]]) -> None:
    unchanged_syncs, changed_syncs, generator = [], [], random.Random(0)
    changed_count = int(len(rows) * _CHANGED_FRACTION)
    for _ in range(_SYNC_REPEAT_COUNT):
        unchanged_syncs.append(_measure_sync(federation, rows, 0))
        for row in generator.sample(rows, changed_count):
            row[-1] = "stolen" if row[-1] == "valid" else "valid"
        changed_syncs.append(_measure_sync(federation, rows, changed_count))
    for label, attribute in (("elapsed", "seconds"), ("CPU", "cpu_seconds")):
        unchanged, changed = (
            statistics.median(getattr(sync, attribute) for sync in syncs)
            for syncs in (unchanged_syncs, changed_syncs)
        )
        print(
            f"Sync of {len(rows):,} rows, {label}: {unchanged:.1f} s unchanged, {changed:.1f} s with "
            f"{changed_count:,} new statuses. Ratio {changed / unchanged:.2f} (target: at most 1.5)",
            flush=True,
        )


def _verify_rows(
    federation: BenchmarkFederation, rows: list[list[str]]
) -> tuple[CommandMeasurement, list[Signed]]:
    """Run a bulk Verify by document number, and return the receipts of its matches."""
    _write_csv(federation.directory / "customers.csv", _EXPORT_HEADINGS, rows)
    arguments = ("--as", "bank", "--purpose", "kyc", "--mode", "biographic", "--verify-at", "dmv")
    verify = measure_command(federation, "reconcile", "customers.csv", *arguments)
    if verify.output["matched"] < 0.9 * len(rows):
        raise RuntimeError(f"The bulk Verify of {len(rows)} valid records reported {verify.output}")
    with (federation.directory / "customers.reconciled.csv").open(newline="") as file:
        matches = [row for row in csv.DictReader(file) if row["result"] == "match"]
    return verify, [Signed.FromString(base64.b64decode(row["receipt"])) for row in matches]


def _measure_recheck(
    federation: BenchmarkFederation, receipts: list[Signed], count: int
) -> CommandMeasurement:
    """Repeat `receipts` up to `count`. Distinct salts stop the command from reusing a repeat's result."""
    salted_receipts = (
        Signed(payload=receipt.payload, signature=receipt.signature, salt=number.to_bytes(32, "big"))
        for number, receipt in zip(range(count), cycle(receipts), strict=False)
    )
    rows = (
        (str(number), base64.b64encode(receipt.SerializeToString()).decode())
        for number, receipt in enumerate(salted_receipts)
    )
    _write_csv(federation.directory / f"{count}.csv", ("id", "receipt"), rows)
    recheck = measure_command(federation, "recheck", f"{count}.csv", "--as", "bank", "--purpose", "kyc")
    if recheck.output["valid"] != count:
        raise RuntimeError(f"The recheck of {count} valid records reported {recheck.output}")
    return recheck


def _compare_recheck(federation: BenchmarkFederation, customers: list[list[str]], receipt_count: int) -> None:
    verify, receipts = _verify_rows(federation, customers)
    # Restart the parties, so that their peak memory reflects only the rechecks.
    federation.stop_parties(_PARTIES)
    federation.start_parties(_PARTIES)
    federation.wait_until_ready()
    federation.wait_for_index()
    for count in (receipt_count // 10, receipt_count):
        recheck = _measure_recheck(federation, receipts, count)
        peaks = (f"{party} {federation.read_peak_memory_megabytes(party):.0f} MB" for party in _PARTIES)
        print(
            f"Recheck of {count:,} receipts, peak memory: command {recheck.peak_megabytes:.0f} MB, "
            f"{', '.join(peaks)}",
            flush=True,
        )
    for label, attribute in (("elapsed", "seconds"), ("CPU", "cpu_seconds")):
        verify_rate = len(customers) / getattr(verify, attribute)
        recheck_rate = receipt_count / getattr(recheck, attribute)
        print(
            f"Rows a second, {label}: bulk Verify {verify_rate:.1f}, recheck {recheck_rate:,.0f}. "
            f"Ratio {recheck_rate / verify_rate:.0f} (target: at least 50)",
            flush=True,
        )


def main(rows: int = 20_000, receipts: int = 100_000, verifies: int = 1024) -> None:
    export_rows = _generate_rows(rows)
    with run_benchmark_federation() as federation:
        _write_csv(federation.directory / "export.csv", _EXPORT_HEADINGS, export_rows)
        enrollment = measure_command(federation, "enroll", "export.csv", "--as", "dmv")
        print(f"Enrolled {enrollment.output['created']:,} rows in {enrollment.seconds:.0f} s", flush=True)
        federation.wait_for_index()
        _compare_syncs(federation, export_rows)
        valid_rows = [row for row in export_rows if row[-1] == "valid"]
        _compare_recheck(federation, random.Random(0).sample(valid_rows, verifies), receipts)


if __name__ == "__main__":
    typer.run(main)
