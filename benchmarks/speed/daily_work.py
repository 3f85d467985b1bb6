"""Times a nightly sync, and the listing of one record's checks, through the command line.

python -m benchmarks.speed.daily_work --rows 20000 --entries 1000000

A size of 0 skips that measurement.
"""

import csv
import json
import time
import uuid
from pathlib import Path

import typer
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from benchmarks.speed.commands import measure_command
from benchmarks.speed.federation import BenchmarkFederation, run_benchmark_federation
from fedid import Record
from fedid_authority.audit.history import CheckHistory
from fedid_authority.audit.log import AuditLog
from fedid_authority.storage.ledger import Ledger
from fedid_training.synthetic.identities import IdentityGenerator

_REAL_VERIFY_COUNT = 3


def _write_export(federation: BenchmarkFederation, row_count: int) -> None:
    """Write synthetic people who share one portrait. Bytes appended to each JPEG make the files distinct."""
    generator = IdentityGenerator("daily work")
    with (federation.directory / "export.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "name", "address", "dob", "photo"])
        for number in range(row_count):
            person = generator.generate_identity().to_person()
            (federation.directory / f"{number}.jpg").write_bytes(
                federation.enrolled_person.photo + str(number).encode()
            )
            writer.writerow([number, person.name, person.address, person.date_of_birth, f"{number}.jpg"])


def _measure_sync(federation: BenchmarkFederation, row_count: int) -> None:
    enrollment_seconds = 0.0
    for size in (row_count // 10, row_count):
        _write_export(federation, size)
        enrollment_seconds += measure_command(federation, "enroll", "export.csv", "--as", "dmv").seconds
        federation.wait_for_index()
        federation.stop_parties(["dmv"])  # Restart the node, so that its peak memory reflects only the sync.
        federation.start_parties(["dmv"])
        federation.wait_until_ready()
        sync = measure_command(federation, "enroll", "export.csv", "--sync", "--as", "dmv")
        counts, seconds, megabytes = sync.output, sync.seconds, sync.peak_megabytes
        if counts["unchanged"] != size:
            raise RuntimeError(f"The sync reported {counts['unchanged']} unchanged rows, but expected {size}")
        print(
            f"{size:,} rows: enrolled in {enrollment_seconds:.0f} s, synced in {seconds:.1f} s "
            f"({seconds / enrollment_seconds:.1%}). Peak memory: command {megabytes:.0f} MB, "
            f"node {federation.read_peak_memory_megabytes('dmv'):.0f} MB",
            flush=True,
        )


class _SyntheticHandleLedger(Ledger):
    def get_handle(self, check_id: str) -> bytes:
        return check_id.encode()


def _pad_audit_log(data_directory: Path, entry_count: int) -> None:
    """Append and index synthetic Verify entries. They copy a real entry, so their hash chain is invalid."""
    lines = (data_directory / "audit.jsonl").read_bytes().splitlines()
    entry = next(entry for entry in map(json.loads, lines) if entry["event"] == "check")
    with (data_directory / "audit.jsonl").open("a") as file:
        for number in range(len(lines) + 1, entry_count + 1):
            print(json.dumps(entry | {"id": uuid.uuid4().hex, "number": number}), file=file)
    log, started = AuditLog(data_directory / "audit.jsonl", Ed25519PrivateKey.generate()), time.perf_counter()
    CheckHistory(
        data_directory / "history.sqlite", log, _SyntheticHandleLedger(data_directory / "ledger.sqlite")
    ).index_new_entries()
    print(f"{log.checkpoint.entries:,} audit entries indexed in {time.perf_counter() - started:.0f} s")


def _measure_record_history(federation: BenchmarkFederation, entry_count: int) -> None:
    policy = federation.directory / "authority/policy.toml"
    policy.write_text(policy.read_text().replace("record_history = []", 'record_history = ["dmv"]'))
    with federation.create_client("dmv") as dmv, federation.create_client("bank") as bank:
        dmv.enroll(Record(id="0", person=federation.enrolled_person))
        for _ in range(_REAL_VERIFY_COUNT):
            bank.verify(federation.genuine_probe, agency="dmv", id="0", purpose="kyc")
    measure_command(federation, "audit", "list", "--id", "0", "--as", "dmv")
    federation.stop_parties(["authority"])
    _pad_audit_log(federation.directory / "authority/data", entry_count)
    federation.start_parties(["authority"])
    federation.wait_until_ready()
    federation.wait_for_index(2)
    listing = measure_command(federation, "audit", "list", "--id", "0", "--as", "dmv")
    output, seconds = listing.output, listing.seconds
    if len(output["checks"]) != _REAL_VERIFY_COUNT:
        raise RuntimeError(f"`audit list` returned {len(output['checks'])} checks, not {_REAL_VERIFY_COUNT}")
    print(f"One record's checks listed in {seconds:.2f} s", flush=True)


def main(rows: int = 20_000, entries: int = 1_000_000) -> None:
    for measure, size in ((_measure_record_history, entries), (_measure_sync, rows)):
        if not size:
            continue
        with run_benchmark_federation() as federation:
            measure(federation, size)


if __name__ == "__main__":
    typer.run(main)
