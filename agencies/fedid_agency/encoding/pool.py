"""Encodes people in parallel. dlib holds the GIL while it runs, so its model needs worker processes."""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from fedid.errors import FedidError, Reason
from fedid.person_input import PersonInput
from fedid_models.bundles.bundle import EncoderModel
from fedid_models.encoding.encoder import PersonEncoder
from fedid_models.encoding.templates import PersonEncoding

EncodingResults = list[PersonEncoding | FedidError]

ENCODING_BATCH_SIZE = 8
"""The number of people per batch. Worker processes are not started for fewer photos than this."""
_IDLE_TIMEOUT_SECONDS = 30

# A batch's last photo and its details use a single core, so the next batch runs on the others meanwhile.
_thread_pool = ThreadPoolExecutor(thread_name_prefix="embedding")


@cache
def _load_encoder(bundle_directory: Path) -> PersonEncoder:
    return PersonEncoder(EncoderModel.from_name_or_path(bundle_directory))


def _encode_in_worker(bundle_directory: Path, people: Sequence[PersonInput]) -> EncodingResults:
    return _load_encoder(bundle_directory).encode_people(people)


def _exit_with_parent() -> None:
    def wait_for_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    threading.Thread(target=wait_for_parent, daemon=True).start()


class EncoderPool:
    def __init__(self, model: EncoderModel, max_process_count: int) -> None:
        self.encoder_digest = model.digest
        self._bundle_directory = model.directory
        self._encoder = PersonEncoder(model)
        # The other models release the GIL, so threads are enough to use every core.
        self.process_count = max_process_count if model.manifest.backbones.face.kind == "resnet" else 1
        self._lock = threading.Lock()
        self._process_pool: ProcessPoolExecutor | None = None
        self._last_used_at = 0.0

    def submit_batch(self, people: Sequence[PersonInput]) -> Callable[[], EncodingResults]:
        """Return a function that waits for the results."""
        if self._should_use_processes(people):
            return self._submit_to_process(people)
        return _thread_pool.submit(self._encoder.encode_people, people).result

    def encode_batch(self, people: Sequence[PersonInput]) -> EncodingResults:
        """Encode `people` and wait for the results. With worker processes, each person is a separate task."""
        if not self._should_use_processes(people):
            return self._encoder.encode_people(people)
        waiters = [self._submit_to_process([person]) for person in people]
        return [result for wait_for_results in waiters for result in wait_for_results()]

    def encode_person(self, person: PersonInput) -> PersonEncoding:
        return self._encoder.encode_person(person)

    def encode_details(self, person: PersonInput) -> PersonEncoding:
        """Return the person's biographic vectors, which do not depend on the photo."""
        (modalities,) = self._encoder.encode_modalities([replace(person, photo=b"")])
        if isinstance(modalities, FedidError):
            raise modalities
        assert modalities.details
        return modalities.details

    def _should_use_processes(self, people: Sequence[PersonInput]) -> bool:
        photo_count = sum(bool(person.photo) for person in people)
        return self.process_count > 1 and photo_count >= (1 if self._process_pool else ENCODING_BATCH_SIZE)

    def _submit_to_process(self, people: Sequence[PersonInput]) -> Callable[[], EncodingResults]:
        with self._lock, self._handle_broken_pool():
            spawn_context = multiprocessing.get_context("spawn")
            self._process_pool = self._process_pool or ProcessPoolExecutor(
                self.process_count, spawn_context, _exit_with_parent
            )
            self._last_used_at = time.monotonic()
            return self._handle_broken_pool()(
                self._process_pool.submit(_encode_in_worker, self._bundle_directory, people).result
            )

    @contextmanager
    def _handle_broken_pool(self) -> Iterator[None]:
        try:
            yield
        except BrokenExecutor:
            self._process_pool = None
            message = "A process that embeds photos ended, perhaps for lack of memory. Try again."
            raise FedidError(Reason.PARTY_UNAVAILABLE, message) from None

    def stop_idle_processes(self) -> None:
        with self._lock:
            if self._process_pool and time.monotonic() - self._last_used_at > _IDLE_TIMEOUT_SECONDS:
                self._process_pool.shutdown(wait=False)
                self._process_pool = None
