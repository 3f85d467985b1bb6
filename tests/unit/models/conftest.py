from collections.abc import Callable
from importlib.resources import files

import pytest


@pytest.fixture(scope="session")
def read_photo() -> Callable[..., bytes]:
    """A function that returns a synthetic person's photo, by their number from 1 to 10."""

    def read_asset(person_number: int, kind: str = "studio_portrait") -> bytes:
        return (files("openpeople") / f"data/curated/P{person_number:03}/assets/{kind}.jpg").read_bytes()

    return read_asset
