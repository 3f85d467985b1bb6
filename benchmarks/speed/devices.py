"""Time the matcher's circuit on a GPU and on several thread counts, and check every answer.

python -m benchmarks.speed.devices --sizes 16384 1048576 --cuda --threads 16
python -m benchmarks.speed.devices --sizes 131072 --threads 1 2 4 8 16 --plot docs/img/threads.png
"""

import argparse
import hashlib
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.speed.synthetic_gallery import (
    ENROLLED_LANE,
    SyntheticGallery,
    create_gallery,
    link_full_blocks,
)
from fedid.v1.common_pb2 import OPERATION_VERIFY
from fedid.v1.federation_pb2 import Ticket
from fedid_core import decoding
from fedid_core.ckks.arithmetic.evaluator import Evaluator
from fedid_core.ckks.backends import Device, get_backend
from fedid_core.ckks.circuits import verify_circuit
from fedid_core.ckks.circuits.comparison_circuit import EncryptedQuery
from fedid_core.ckks.circuits.reduction import ResultReducer
from fedid_core.ckks.scheme.keys import PublicKey
from fedid_core.ckks.scheme.residues import Residues
from fedid_core.concurrency import parallel_map
from fedid_matcher.index.gallery_index import GalleryIndex
from fedid_matcher.storage.scope import compute_scope
from fedid_training.harness.circuit import build_index_and_search, get_ephemeral_keys


@dataclass(frozen=True)
class CircuitRun:
    is_enrolled: bool
    seconds: float
    indicators_digest: str
    """Digest of the match indicators, before their reduction and the noise."""
    result: Residues


class CircuitRunner:
    """What the matcher does between parsing a probe and signing the result."""

    def __init__(self, gallery: SyntheticGallery, device: Device) -> None:
        evaluator = Evaluator(gallery.load_keys(), get_backend(device))
        if not gallery.index_directory.exists():
            link_full_blocks(gallery, evaluator)
        self._gallery, self._reducer = gallery, ResultReducer(PublicKey(gallery.public_key), evaluator)
        self._index = GalleryIndex(gallery.index_directory, evaluator, gallery.read_tile)

    def _compute_indicators(self, query: EncryptedQuery) -> Sequence[Sequence[Residues]]:
        gallery = self._gallery
        if query.operation != OPERATION_VERIFY:
            scope = compute_scope(Ticket(circuit=query.circuit), gallery.snapshot)
            return build_index_and_search(self._index, query, scope, gallery.snapshot.tiles).by_output
        ciphertexts = parallel_map(partial(gallery.read_tile, gallery.enrolled_tile), query.planes)
        planes = dict(zip(query.planes, ciphertexts, strict=True))
        target = verify_circuit.VerifyTarget(planes, ENROLLED_LANE, np.array([True, False]))
        return [[verify_circuit.compute_indicators(self._reducer.evaluator, query, {0: target})]]

    def run_check(self, check_name: str, is_enrolled: bool) -> CircuitRun:
        query, start = self._gallery.queries[check_name, is_enrolled], time.perf_counter()
        indicators = self._compute_indicators(query)
        result = self._reducer.reduce_outputs(query, indicators)
        seconds = time.perf_counter() - start
        return CircuitRun(is_enrolled, seconds, hashlib.sha256(np.array(indicators).data).hexdigest(), result)


def _run_checks(
    gallery: SyntheticGallery, device: Device, check_names: Sequence[str], repeat_count: int
) -> dict[str, list[CircuitRun]]:
    """Each check's first run builds any missing blocks and encodes the masks."""
    runner = CircuitRunner(gallery, device)
    return {
        name: [runner.run_check(name, repeat % 2 == 0) for repeat in range(repeat_count + 1)]
        for name in check_names
    }


def _list_processors() -> list[int]:
    """The available processors: one thread of each core first, and then their siblings."""

    def is_sibling(processor: int) -> bool:
        siblings = Path(f"/sys/devices/system/cpu/cpu{processor}/topology/thread_siblings_list")
        return siblings.exists() and int(siblings.read_text().replace("-", ",").split(",")[0]) != processor

    return sorted(os.sched_getaffinity(0), key=is_sibling)


def run_checks_in_subprocess(
    gallery: SyntheticGallery,
    device: Device,
    thread_count: int,
    check_names: Sequence[str],
    repeat_count: int,
) -> dict[str, list[CircuitRun]]:
    """A process reads its thread count once, from the affinity that it inherits."""
    processors = _list_processors()
    os.sched_setaffinity(0, processors[:thread_count])
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(_run_checks, gallery, device, check_names, repeat_count).result()
    finally:
        os.sched_setaffinity(0, processors)


def check_answer(check_name: str, run: CircuitRun) -> None:
    slots = list(map(get_ephemeral_keys()[0].decrypt_slots, run.result))
    if check_name == "verify":
        bits = decoding.decode_record_bits(slots[0])
        answer = None if bits is None else bool(bits.any())
    else:
        answer = decoding.decode_search_bit(slots[0], slots[1])
    if answer != run.is_enrolled:
        raise RuntimeError(f"{check_name} answered {answer}, and the expected answer is {run.is_enrolled}")


def plot_speedups(path: Path, seconds_by_size: Mapping[int, Mapping[int, float]]) -> None:
    """The paper's Figure 3(d): a Search's speed-up against the thread count."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for size, seconds in seconds_by_size.items():
        speedups = [seconds[min(seconds)] / duration for duration in seconds.values()]
        axes.plot(list(seconds), speedups, marker="o", label=f"{size:,} records")
        axes.set_xticks(list(seconds))
    axes.set(xlabel="Threads", ylabel="Speed-up of a Search", ylim=(0, None))
    axes.legend()
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sizes", type=int, nargs="+", default=[16_384])
    parser.add_argument(
        "--threads", type=int, nargs="*", default=[], help="thread counts to run the CPU with"
    )
    parser.add_argument("--cuda", action="store_true", help="also run on the GPU")
    parser.add_argument(
        "--checks", nargs="+", choices=["search", "review", "verify"], default=["search", "verify"]
    )
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    configurations: list[tuple[Device, int]] = [("cuda", len(_list_processors()))] * options.cuda
    configurations += [("cpu", count) for count in options.threads]
    search_seconds: dict[int, dict[int, float]] = {size: {} for size in options.sizes}
    print("| Records | Device | Threads | Check | Median, ms | Range, ms | First run, ms |")
    print("|--:|---|--:|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as directory:
        for size in options.sizes:
            gallery, digests = create_gallery(Path(directory), size), dict[tuple[str, bool], str]()
            for device, thread_count in configurations:
                for name, runs in run_checks_in_subprocess(
                    gallery, device, thread_count, options.checks, options.repeats
                ).items():
                    for run in runs:
                        check_answer(name, run)
                        if (
                            digests.setdefault((name, run.is_enrolled), run.indicators_digest)
                            != run.indicators_digest
                        ):
                            raise RuntimeError(f"{name} on {device} is not bit-equal to its earlier runs")
                    first, *rest = (1000 * run.seconds for run in runs)
                    figures = (
                        f"{statistics.median(rest):.0f} | {min(rest):.0f} to {max(rest):.0f} | {first:.0f}"
                    )
                    print(f"| {size:,} | {device} | {thread_count} | {name} | {figures} |", flush=True)
                    if (device, name) == ("cpu", "search"):
                        search_seconds[size][thread_count] = statistics.median(rest)
    if options.plot:
        plot_speedups(options.plot, search_seconds)


if __name__ == "__main__":
    main()
