"""pyproject.toml excludes versions known to fail. scripts/check_lowest_versions.sh finds them."""

from pathlib import Path

import pytest
import tomli
from packaging.requirements import Requirement

PROJECT = tomli.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
SPECIFIERS = {
    requirement.name: requirement.specifier for requirement in map(Requirement, PROJECT["dependencies"])
}


@pytest.mark.parametrize(
    ("package", "version"),
    [
        pytest.param("opencv-python-headless", "4.12.0.88", id="OpenCV without cv2.utils.logging"),
        pytest.param("pillow", "11.1.0", id="Pillow that fails on HEIC and PDF"),
        pytest.param("pillow", "11.2.1", id="Pillow without AVIF"),
        pytest.param("duckdb", "1.4.1", id="DuckDB that refuses two readers of one file"),
    ],
)
def test_a_version_that_fails_is_excluded(package, version):
    assert version not in SPECIFIERS[package]
