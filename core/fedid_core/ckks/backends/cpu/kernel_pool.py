"""Running one kernel's tasks on the cores that no other thread is using.

A kernel takes under a millisecond, and waking a thread and passing it the GIL would take much of that. While
a circuit runs, *workers* poll in machine code, and join every job that a *dispatcher* has posted.
"""

import ctypes
import inspect
import itertools
import threading
from array import array
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from fedid_core import concurrency
from fedid_core.ckks.backends.cpu import simd
from fedid_core.ckks.backends.cpu.simd import (
    LONG,
    IrValue,
    IrVariables,
    LongPointer,
    Operand,
    WordPointer,
    emit_call,
    emit_if,
    emit_loop,
    emit_while,
    jit_compile,
)

# A job is an array: a kernel's address, the index of its next task, its task count, and its arguments.
_KERNEL_FIELD, _NEXT_TASK_FIELD, _TASK_COUNT_FIELD, _ARGUMENTS_FIELD = range(4)
# Each dispatcher has a slot: the address of its job or 0, and the number of workers that may be reading it.
_JOB_FIELD, _READER_COUNT_FIELD = range(2)
_SLOT_LENGTH = 16  # 128 bytes, so that no two slots share a cache line.
_JOB_SLOTS = np.zeros((concurrency.CORE_COUNT, _SLOT_LENGTH), np.int64)
_WORKER_LIMIT = np.zeros(1, np.int64)
"""The number of spare cores. A worker with this index or a higher one stops polling."""
_SPIN_COUNT = 1000
"""The number of `sched_yield` calls (about 0.3 ms) before a worker without a job blocks on its event."""
_SCHED_YIELD = ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value or 0

_free_slots = deque(slot.ctypes.data for slot in _JOB_SLOTS)


@jit_compile
def _dispatch_job(arguments: LongPointer) -> None:
    job, slot = LongPointer(arguments[0]), LongPointer(arguments[1])
    slot.add_atomic_value(_JOB_FIELD, job.address)
    emit_call(job[_KERNEL_FIELD], job.address)
    slot.add_atomic_value(_JOB_FIELD, job.address * -1)
    for _ in emit_while(lambda: slot.load_atomic_value(_READER_COUNT_FIELD) > 0):
        emit_call(_SCHED_YIELD)


@jit_compile
def _poll_jobs(argument: LongPointer) -> None:
    worker_index, spins_left = argument.address, IrVariables([simd.make_constant(LONG, _SPIN_COUNT)])
    limit = LongPointer.from_array(_WORKER_LIMIT)
    for _ in emit_while(
        lambda: (spins_left.load_values()[0] > 0) & (worker_index < limit.load_atomic_value(0))
    ):
        spins_left.store_values([spins_left.load_values()[0] - 1])
        for offset in emit_loop(_JOB_SLOTS.size, _SLOT_LENGTH):
            slot = LongPointer.from_array(_JOB_SLOTS).add_offset(offset)
            with emit_if(slot.load_atomic_value(_JOB_FIELD) > 0):
                # The dispatcher may be finishing. It waits for registered readers, so the job is read again.
                slot.add_atomic_value(_READER_COUNT_FIELD, 1)
                job = LongPointer(slot.load_atomic_value(_JOB_FIELD))
                with emit_if(job.address > 0):
                    emit_call(job[_KERNEL_FIELD], job.address)
                    spins_left.store_values([simd.make_constant(LONG, _SPIN_COUNT)])
                slot.add_atomic_value(_READER_COUNT_FIELD, -1)
        emit_call(_SCHED_YIELD)


@cache
def _start_workers() -> list[threading.Event]:
    """Return each worker's event, which stays set while it polls."""

    def run_worker(worker_index: int, is_polling: threading.Event) -> None:
        while is_polling.wait():
            _poll_jobs.native_function(worker_index)
            is_polling.clear()

    events = [threading.Event() for _ in range(concurrency.CORE_COUNT - 1)]
    for arguments in enumerate(events):
        threading.Thread(target=run_worker, args=arguments, name="kernel-worker", daemon=True).start()
    return events


def _acquire_slot() -> int | None:
    try:
        return _free_slots.pop()
    except IndexError:
        return None


class PartPointers:
    """A kernel parameter for the parts of a ciphertext: arrays of words that are `stride_bytes` apart."""

    def __init__(self, base_address: IrValue, stride_bytes: IrValue) -> None:
        self._base_address, self._stride_bytes = base_address, stride_bytes

    def __getitem__(self, part_index: Operand) -> WordPointer:
        return WordPointer(self._base_address + self._stride_bytes * part_index)


def _as_integers(parameter_type: Any, argument: Any) -> tuple[int, ...]:
    if parameter_type is PartPointers:
        return simd.get_array_address(argument[0], np.uint32), argument.strides[0]
    return (
        argument if parameter_type is IrValue else simd.get_array_address(argument, parameter_type.dtype),
    )


def _emit_task_loop(job: LongPointer) -> Iterator[IrValue]:
    """Emit a loop over the indices of the tasks that this thread claims."""
    task = IrVariables([job.add_atomic_value(_NEXT_TASK_FIELD, 1)])
    for _ in emit_while(lambda: task.load_values()[0] < job[_TASK_COUNT_FIELD]):
        yield task.load_values()[0]
        task.store_values([job.add_atomic_value(_NEXT_TASK_FIELD, 1)])


class parallel_kernel:
    """A decorator that compiles a function of a task index and further parameters.

    Each further parameter is annotated as `IrValue`, `PartPointers` or a `Pointer` subclass. The caller
    passes a task count instead of the index, and the call returns when all those tasks have finished.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        _, *self._parameter_types = (
            parameter.annotation for parameter in inspect.signature(function).parameters.values()
        )

        def run_tasks(job: LongPointer) -> None:
            values = (job[index] for index in itertools.count(_ARGUMENTS_FIELD))
            arguments = [
                parameter_type(first, next(values))
                if parameter_type is PartPointers
                else first
                if parameter_type is IrValue
                else parameter_type(first)
                for parameter_type, first in zip(self._parameter_types, values, strict=False)
            ]
            for task in _emit_task_loop(job):
                function(task, *arguments)

        self._compiled_function = jit_compile(run_tasks)

    def __call__(self, task_count: int, *arguments: Any) -> None:
        job = array("q", (self._compiled_function.address, 0, task_count))
        for parameter_type, argument in zip(self._parameter_types, arguments, strict=True):
            job.extend(_as_integers(parameter_type, argument))
        address, _ = job.buffer_info()
        _WORKER_LIMIT[0] = worker_count = max(concurrency.count_idle_cores(), 0)
        if not worker_count or task_count == 1 or not (slot := _acquire_slot()):
            self._compiled_function.native_function(address)
            return
        try:
            for is_polling in _start_workers()[:worker_count]:
                if not is_polling.is_set():
                    is_polling.set()
            job_and_slot = array("q", (address, slot))
            _dispatch_job.native_function(job_and_slot.buffer_info()[0])
        finally:
            _free_slots.append(slot)
