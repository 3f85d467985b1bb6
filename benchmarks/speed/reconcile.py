"""Times a bulk Search or Verify through each interface, and checks every result."""

import csv
import random
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import grpc

from benchmarks.speed.federation import (
    BenchmarkFederation,
    Measurements,
    build_distinct_records,
    is_customer,
    time_call,
)
from fedid import Record
from fedid.v1 import agency_pb2 as pb
from fedid.v1.agency_pb2_grpc import AgencyServiceStub
from fedid_cli.local import scaffold
from fedid_core.transport.tls import TlsDirectory

_SINGLE_CHECK_COUNT = 20


@dataclass(frozen=True)
class _ReconcileWorkload:
    federation: BenchmarkFederation
    rows: list[Record]
    expected_matches: list[bool]
    verify_at: str = ""

    @property
    def agencies(self) -> tuple[str, ...]:
        return () if self.verify_at else tuple(self.federation.agencies)

    def run_with_client(self) -> list[bool]:
        with self.federation.create_client("bank") as bank:
            answers = bank.reconcile(
                self.rows, purpose="kyc", agencies=self.agencies, verify_at=self.verify_at
            )
            return list(map(bool, answers))

    def run_with_raw_grpc(self) -> list[bool]:
        credentials = grpc.ssl_channel_credentials(
            *TlsDirectory(self.federation.directory / "bank/client").read_credentials()
        )
        options = pb.CheckOptions(purpose="kyc")
        requests = (
            pb.ReconcileRequest(record=row, options=options, agencies=self.agencies, verify_at=self.verify_at)
            for row in self.rows
        )
        with grpc.secure_channel(
            scaffold.get_listen_address(self.federation.directory, "bank"), credentials
        ) as channel:
            return [response.answer.match for response in AgencyServiceStub(channel).Reconcile(requests)]

    def write_csv(self) -> None:
        with (self.federation.directory / "rows.csv").open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["id", "name", "address", "dob", "photo"])
            for row in self.rows:
                person = row.person
                (self.federation.directory / f"{row.id}.jpg").write_bytes(person.photo)
                writer.writerow([row.id, person.name, person.address, person.date_of_birth, f"{row.id}.jpg"])

    def run_with_cli(self) -> list[bool]:
        scope = ("--verify-at", self.verify_at) if self.verify_at else ("--in", ",".join(self.agencies))
        self.federation.run_cli("reconcile", "rows.csv", "--as", "bank", "--purpose", "kyc", *scope)
        output_path = self.federation.directory / "rows.reconciled.csv"
        answers = [row["result"] == "match" for row in csv.DictReader(output_path.read_text().splitlines())]
        output_path.unlink()
        return answers

    def measure_throughput(self, run: Callable[[], list[bool]]) -> float:
        return len(self.rows) / time_call(lambda: run() == self.expected_matches, True)

    def measure_single_check_throughput(self) -> float:
        with self.federation.create_client("bank") as bank:

            def check_row(row: Record) -> object:
                if self.verify_at:
                    return bank.verify(row.person, agency=self.verify_at, id=row.id, purpose="kyc")
                return bank.search(row.person, purpose="kyc")

            sample = zip(self.rows[:_SINGLE_CHECK_COUNT], self.expected_matches, strict=False)
            return 1 / statistics.median(
                time_call(partial(check_row, row), expected) for row, expected in sample
            )

    def measure_all_interfaces(self, label: str) -> Measurements:
        self.write_csv()
        interfaces = {
            "the client": self.run_with_client,
            "raw gRPC": self.run_with_raw_grpc,
            "the command line": self.run_with_cli,
        }
        measurements = {f"{label}: single checks a second": self.measure_single_check_throughput()}
        return measurements | {
            f"{label} by {name}, rows a second": self.measure_throughput(run)
            for name, run in interfaces.items()
        }


def measure_bulk_search(federation: BenchmarkFederation, row_count: int) -> Measurements:
    """Measure bulk Search. The first run is reported separately, because it builds the batch index."""
    expected = [number % 3 == 0 for number in range(row_count)]
    workload = _ReconcileWorkload(
        federation,
        build_distinct_records(
            [federation.genuine_probe, federation.impostor_probe, federation.impostor_probe], row_count
        ),
        expected,
    )
    return {
        "Reconcile, first run, rows a second": workload.measure_throughput(workload.run_with_client)
    } | workload.measure_all_interfaces("Reconcile")


def measure_bulk_verify(federation: BenchmarkFederation, row_count: int) -> Measurements:
    """Measure bulk Verify. The rows name random dmv records, so every batch reads most of its tiles."""
    ids, rows = (
        random.Random(0).sample(federation.list_record_ids("dmv"), row_count),
        build_distinct_records([federation.customer_probe], row_count),
    )
    for row, record in zip(rows, ids, strict=True):
        row.id = str(record)
    return _ReconcileWorkload(federation, rows, list(map(is_customer, ids)), "dmv").measure_all_interfaces(
        "Bulk Verify"
    )
