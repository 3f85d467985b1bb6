"""Downloading SFace's and YuNet's weights, from a fake Hugging Face hub."""

import hashlib

import pytest

from fedid.errors import FedidError, Reason
from fedid_models.bundles.weights import HubWeightsFile

FILE = HubWeightsFile("maker/faces", "model.onnx", hashlib.sha256(b"weights").hexdigest())


@pytest.fixture
def hub_file(tmp_path, monkeypatch):
    """The path from which the fake hub serves `FILE`."""
    path = tmp_path / "upload"
    hub = {(FILE.repository, FILE.name): path.as_uri()}
    monkeypatch.setattr("huggingface_hub.hf_hub_url", lambda *location: hub[location])
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setenv("FEDID_MODEL_DIR", str(tmp_path / "models"))
    return path


def test_a_file_is_downloaded_once_and_checked_each_time(hub_file):
    hub_file.write_bytes(b"weights")
    path = FILE.get_verified_path()
    hub_file.unlink()
    assert FILE.get_verified_path().read_bytes() == b"weights"
    path.write_bytes(b"damaged")
    with pytest.raises(FedidError, match="fedid models fetch"):
        FILE.get_verified_path()
    hub_file.write_bytes(b"weights")
    assert FILE.fetch_file().read_bytes() == b"weights"


@pytest.mark.parametrize(
    ("content", "expected_text"), [(None, "FEDID_MODEL_DIR"), (b"other weights", "checksum")]
)
def test_failed_download_reports_cause_and_saves_no_file(hub_file, tmp_path, content, expected_text):
    if content:
        hub_file.write_bytes(content)
    with pytest.raises(FedidError, match=expected_text) as caught:
        FILE.get_verified_path()
    assert caught.value.reason is Reason.MODEL_UNAVAILABLE
    assert not list(tmp_path.glob("models/*"))


def test_offline_mode_prevents_download(hub_file, monkeypatch):
    hub_file.write_bytes(b"weights")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(FedidError, match="HF_HUB_OFFLINE"):
        FILE.get_verified_path()
