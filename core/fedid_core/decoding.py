"""The noise that the matcher adds to a result, and the authority's decoding of the result. It does no I/O.

The comparator's output has a ripple of about 0.02 that depends on the score and on the number of matches.
A uniform offset 20 times as wide hides the ripple, but can't move a clear result across 0.5.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fedid_core.comparator import PER_RECORD_COMPARATOR, SEARCH_COMPARATOR, Floats
from fedid_core.slot_layout import SLOT_COUNT

Slots = NDArray[np.complex128]
RandomSource = Callable[[int], bytes]

_OFFSET_AMPLITUDE = 0.24
_SLOT_NOISE_AMPLITUDE = 0.06
_TOLERANCE = 0.2


def _sample_uniform(random_bytes: RandomSource, count: int) -> Floats:
    return np.frombuffer(random_bytes(4 * count), np.int32) / 2.0**31


def generate_search_noise(random_bytes: RandomSource, batch_size: int = 1) -> Slots:
    """Return noise for a Search's result, in which each bit is repeated in every slot of its batch index.

    Independent noise would average out, so all slots of a bit share one offset. The circuit's own variation
    between slots depends on the match count, so larger per-slot noise of a random amplitude is added too.
    """
    offset, imaginary, amplitude_jitter = _sample_uniform(random_bytes, 3 * batch_size).reshape(3, batch_size)
    slot_noise = (
        _sample_uniform(random_bytes, 2 * SLOT_COUNT).view(complex).reshape(-1, batch_size)
        * _SLOT_NOISE_AMPLITUDE
        * (1 + amplitude_jitter / 3)
    )
    return np.ravel(offset * _OFFSET_AMPLITUDE + 1j * imaginary * _SLOT_NOISE_AMPLITUDE + slot_noise)


def generate_slot_noise(random_bytes: RandomSource) -> Slots:
    """Return independent noise for a result that has a separate bit in each slot."""
    real = _sample_uniform(random_bytes, SLOT_COUNT) * _OFFSET_AMPLITUDE
    return real + 1j * _SLOT_NOISE_AMPLITUDE * _sample_uniform(random_bytes, SLOT_COUNT)


def _are_valid_bits(bits: Floats, slots: Slots) -> bool:
    max_deviation = 0.5 + _OFFSET_AMPLITUDE + _TOLERANCE
    return bool(
        (abs(bits - 0.5) < max_deviation).all()
        and (abs(slots.imag) < 2 * _SLOT_NOISE_AMPLITUDE + _TOLERANCE).all()
    )


def _decode_batch_bits(slots: Slots, batch_size: int) -> NDArray[np.bool_] | None:
    """Return None unless all bits are valid: an overflow shifts the others, which may still look valid."""
    bits = SEARCH_COMPARATOR.to_bit(slots.real).reshape(-1, batch_size)
    return bits.mean(axis=0) > 0.5 if bits.std(axis=0).max() < 0.1 and _are_valid_bits(bits, slots) else None


def decode_search_bit(
    result_slots: Slots, guard_slots: Slots, batch_index: int = 0, batch_size: int = 1
) -> bool | None:
    """Return whether a Search matched, or None if the result is not a valid bit.

    Squaring is symmetric, so a match count just above the comparator's range decodes as a valid 0. Twice that
    count overflows, so a non-match is returned only if `guard_slots` also holds a valid bit. In a batch, a
    match needs a valid guard too, or the matcher could infer results from which rows are retried singly.
    """
    bits = _decode_batch_bits(result_slots, batch_size)
    is_guard_valid = _decode_batch_bits(guard_slots, batch_size) is not None
    if bits is None or ((batch_size > 1 or not bits[batch_index]) and not is_guard_valid):
        return None
    return bool(bits[batch_index])


def decode_record_bits(slots: Slots) -> NDArray[np.bool_] | None:
    """Return each slot's bit, or None if any slot is not a valid bit."""
    bits = PER_RECORD_COMPARATOR.to_bit(slots.real)
    return bits > 0.5 if _are_valid_bits(bits, slots) else None
