"""Times fedid over real gRPC and the baseline alternately, and prints the medians as a table."""

import argparse
import multiprocessing
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.speed import baseline, contention, reconcile
from benchmarks.speed.federation import (
    BenchmarkFederation,
    Measurements,
    build_distinct_records,
    downscale_photo,
    run_benchmark_federation,
    time_call,
)
from fedid import Record
from fedid.v1.common_pb2 import OPERATION_SEARCH
from fedid_cli.demo import sample_people
from fedid_core.ckks.circuits.packing import get_probe_level
from fedid_core.ckks.scheme import residues
from fedid_core.ckks.scheme.context import MULTIPLICATIVE_DEPTH
from fedid_core.rules.plans import CheckPlan
from fedid_core.rules.schema import Mode
from fedid_models.bundles.bundle import Bundle

_BASELINE_LABEL = "Baseline search, s"
_SEARCH_LABEL = "Search, encrypted probe to bit, s"
_REVIEW_LABEL = "Search with a review, s"
_VERIFY_LABEL = "Verify, encrypted probe to bit, s"
_FINDINGS_LABEL = "Verify with findings, s"
_CLIENT_SEARCH_LABEL = "Search, through the client, s"
_BULK_ENROLL_ROW_COUNT = 512
_VERIFY_COUNT = 5
# The gallery sizes at which the other workloads are timed. Of 49,152 records, the dmv has 16,384.
_SMALL_GALLERY_SIZE, _BULK_VERIFY_GALLERY_SIZE, _CONTENTION_GALLERY_SIZE = 1000, 49_152, 65_536


def _time_stages(federation: BenchmarkFederation, call: Callable[[], object], expected: bool) -> Measurements:
    """Time one check by the bank, and each of its stages."""
    before = federation.read_stage_seconds("bank") | federation.read_stage_seconds("matcher")
    seconds = time_call(call, expected)
    after = federation.read_stage_seconds("bank") | federation.read_stage_seconds("matcher")
    stages = {stage: total - before.get(stage, 0) for stage, total in after.items()}
    core = stages["authorize"] + stages["match"] + stages["decide"]
    return stages | {"whole": seconds, "core": core, "rest": seconds - stages["circuit"]}


def _measure_checks(
    federation: BenchmarkFederation, baseline_executor: Executor, is_genuine: bool
) -> Measurements:
    probe, photo = (
        federation.genuine_probe if is_genuine else federation.impostor_probe,
        federation.directory / "probe.jpg",
    )
    photo.write_bytes(probe.photo)
    options = (
        "--name",
        probe.name,
        "--address",
        probe.address,
        "--dob",
        probe.date_of_birth,
        "--photo",
        photo,
    )
    with federation.create_client("bank") as bank, federation.create_client("dmv") as dmv:
        baseline_seconds = baseline_executor.submit(baseline.time_search, is_genuine).result()
        # The baseline's run leaves the CPU caches cold. These calls warm them, and open the connections.
        bank.search(probe, purpose="kyc"), dmv.status()
        run_search = partial(bank.search, probe, purpose="kyc")
        run_verify = partial(bank.verify, probe, agency="dmv", id="0", purpose="kyc")
        search = _time_stages(federation, run_search, is_genuine)
        review = _time_stages(federation, partial(run_search, review=True), is_genuine)
        interleaved_runs = [
            [
                _time_stages(federation, partial(run_verify, findings=findings), is_genuine)
                for findings in (False, True)
            ]
            for _ in range(_VERIFY_COUNT)
        ]
        verify, findings = (_compute_medians(list(runs)) for runs in zip(*interleaved_runs, strict=True))
        arguments = ("search", "--as", "bank", "--purpose", "kyc", *options)
        command = _time_stages(federation, lambda: federation.run_cli(*arguments), is_genuine)
        return {
            _BASELINE_LABEL: baseline_seconds,
            _SEARCH_LABEL: search["core"],
            _CLIENT_SEARCH_LABEL: search["whole"],
            **{
                f"- {stage}, s": search[stage]
                for stage in ("embed_probe", "encrypt_probe", "authorize", "circuit", "decide")
            },
            "- all but the circuit, s": search["rest"],
            "Search, through the command line, s": command["whole"],
            "- more than the client, the circuit aside, s": command["rest"] - search["rest"],
            _REVIEW_LABEL: review["core"],
            "- through the client, s": review["whole"],
            _VERIFY_LABEL: verify["core"],
            "Verify, through the client, s": verify["whole"],
            _FINDINGS_LABEL: findings["core"],
            "- and through the client, s": findings["whole"],
            "Identify in one's own third, s": time_call(
                lambda: dmv.identify(probe, purpose="kyc"), is_genuine
            ),
        }


def _measure_writes(federation: BenchmarkFederation) -> Measurements:
    """Time deleting and re-enrolling a record, and the next search, whose index still has the old tile."""
    with federation.create_client("dmv") as dmv:
        deleted = time_call(lambda: all(dmv.delete(["0"])), True)
        enrolled = time_call(lambda: dmv.enroll(Record(id="0", person=federation.enrolled_person)))
        after = time_call(lambda: dmv.search(federation.genuine_probe, purpose="kyc"), True)
    return {"Enrol one, s": enrolled, "The next search, s": after, "Delete one, s": deleted}


def _compute_medians(runs: list[Measurements]) -> Measurements:
    return {name: statistics.median(run[name] for run in runs) for name in runs[0]}


def _measure_bulk_enrollment(model: str) -> float:
    """Return the photos enrolled per second into a new federation, cycling the demo's nine portraits."""
    people = [
        downscale_photo(record.person)
        for gallery in sample_people.build_galleries().values()
        for record in gallery
    ]
    rows = build_distinct_records(people, _BULK_ENROLL_ROW_COUNT)
    with run_benchmark_federation(model) as federation, federation.create_client("passport") as passport:
        return len(rows) / time_call(
            lambda: not any(row.error.reason for row in passport.bulk_enroll(rows)), True
        )


def _measure_rotation_and_enrollment(federation: BenchmarkFederation) -> Measurements:
    measurements = {
        "Key rotation, s": time_call(lambda: federation.run_cli("keys", "rotate", "--as", "operator"), True)
    }
    federation.wait_for_index()
    return measurements | {
        f"Bulk enrolment with {model}, photos a second": _measure_bulk_enrollment(model)
        for model in ("sface", "resnet")
    }


def _measure_gallery_size(
    federation: BenchmarkFederation,
    baseline_executor: Executor,
    record_count: int,
    repeat_count: int,
    row_count: int,
) -> Measurements:
    baseline_executor.submit(baseline.fill_gallery, record_count).result()
    federation.grow_galleries(record_count)
    with federation.create_client("dmv") as dmv:
        dmv.delete(["0"])  # The record may have a random face, and an update would fail with FACE_CHANGED.
        dmv.enroll(Record(id="0", person=federation.enrolled_person))
    federation.wait_for_index()
    _measure_checks(federation, baseline_executor, is_genuine=True)  # Warm up fedid and the baseline.
    federation.wait_for_index(2)
    measurements = _compute_medians(
        [
            _measure_checks(federation, baseline_executor, is_genuine=run % 2 == 0)
            for run in range(repeat_count)
        ]
    )
    measurements |= {
        "Search: times faster": measurements[_BASELINE_LABEL] / measurements[_SEARCH_LABEL],
        "Verify: times faster": measurements[_BASELINE_LABEL] / measurements[_VERIFY_LABEL],
        "A review: times as long": measurements[_REVIEW_LABEL] / measurements[_SEARCH_LABEL],
        "Findings: times as long": measurements[_FINDINGS_LABEL] / measurements[_VERIFY_LABEL],
        "Databases, KB a record": federation.measure_disk_bytes("*/*.duckdb") / record_count / 1000,
        "Index, KB a record": federation.measure_disk_bytes("index/*/*.npy") / record_count / 1000,
        **{
            f"Peak memory of {party}, MB": federation.read_peak_memory_megabytes(party)
            for party in ("matcher", "authority", "bank")
        },
        "Peak memory of the baseline, MB": baseline_executor.submit(
            baseline.get_peak_memory_megabytes
        ).result(),
    }
    if record_count == _SMALL_GALLERY_SIZE:
        measurements |= reconcile.measure_bulk_search(federation, row_count // 20)
    if record_count == _BULK_VERIFY_GALLERY_SIZE:
        measurements |= reconcile.measure_bulk_verify(federation, row_count)
    if record_count == _CONTENTION_GALLERY_SIZE:
        measurements |= contention.measure_contention(federation)

    def restart_matcher() -> None:
        federation.start_parties(["matcher"])
        federation.wait_until_ready()

    federation.stop_parties(["matcher"])
    measurements["Restart the matcher, s"] = time_call(restart_matcher)
    with federation.create_client("dmv") as dmv:
        dmv.search(federation.genuine_probe, purpose="kyc")
    measurements |= _compute_medians([_measure_writes(federation) for _ in range(3)])
    return measurements | (
        _measure_rotation_and_enrollment(federation) if record_count == _SMALL_GALLERY_SIZE else {}
    )


def _print_table(results: dict[int, Measurements]) -> None:
    rows: dict[str, dict[int, str]] = defaultdict(dict)
    for size, measurements in results.items():
        for name, value in measurements.items():
            rows[name][size] = f"{value:,.{2 if value < 100 else 0}f}"
    print("| Records |", " | ".join(f"{size:,}" for size in results), "|\n|---|" + "--:|" * len(results))
    for name, cells in rows.items():
        print(f"| {name} |", " | ".join(cells.get(size, "") for size in results), "|")
    scores = CheckPlan(
        Bundle.from_name_or_path("sface").rules, OPERATION_SEARCH, Mode.SCORE
    ).list_score_names(0)
    probe_mb = len(scores) * residues.get_ciphertext_size(get_probe_level(OPERATION_SEARCH)) / 1e6
    result_mb = 2 * residues.get_ciphertext_size(MULTIPLICATIVE_DEPTH) / 1e6
    print(f"\nA search sends {probe_mb:.1f} MB to the matcher, and {result_mb:.1f} MB on to the authority.")


def _plot_latencies(results: dict[int, Measurements], path: Path) -> None:
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, label in (
        (_BASELINE_LABEL, "HyDia's method"),
        (_SEARCH_LABEL, "fedid Search"),
        (_VERIFY_LABEL, "fedid Verify"),
    ):
        axes.plot(list(results), [measurements[name] for measurements in results.values()], "o-", label=label)
    axes.set(xscale="log", xlabel="Records", ylabel="Seconds, encrypted probe to answer", ylim=0)
    axes.set_xticks(list(results), [f"{size:,}" for size in results], rotation=45)
    axes.minorticks_off()
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 5000, 16_384, 49_152, 65_536, 131_072])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--rows",
        type=int,
        default=2000,
        help="The number of rows to verify. A twentieth as many are searched.",
    )
    parser.add_argument("--plot", type=Path, default=Path("speed.png"))
    arguments = parser.parse_args()
    results = {}
    with (
        run_benchmark_federation() as federation,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as baseline_executor,
    ):
        for size in sorted(arguments.sizes):
            results[size] = _measure_gallery_size(
                federation, baseline_executor, size, arguments.repeats, arguments.rows
            )
            print(size, {name: round(value, 3) for name, value in results[size].items()}, file=sys.stderr)
    _print_table(results)
    _plot_latencies(results, arguments.plot)


if __name__ == "__main__":
    main()
