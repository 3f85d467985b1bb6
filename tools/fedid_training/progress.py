"""Progress reporting for long computations, independent of the terminal."""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

T = TypeVar("T")


class ProgressTracker(Protocol):
    def __call__(self, items: Sequence[T], description: str, /) -> Iterable[T]: ...


def ignore_progress(items: Sequence[T], description: str, /) -> Iterable[T]:
    return items
