"""Locating, downloading and verifying the files of pretrained weights. This loads none of them."""

import bz2
import hashlib
import os
import urllib.request
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from fedid.errors import FedidError, Reason
from fedid_core.storage import files

DLIB_MODELS_URL = "https://github.com/davisking/dlib-models/raw/master"
HUB_PREFIX = "hf://"
_DOWNLOAD_TIMEOUT_SECONDS = 15


def get_model_directory() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("FEDID_MODEL_DIR") or cache / "fedid" / "models").expanduser()


@dataclass(frozen=True)
class DlibWeightsFile:
    name: str
    sha256: str

    def get_path(self) -> Path:
        path = get_model_directory() / self.name
        if not path.is_file():
            raise FedidError(
                Reason.MODEL_UNAVAILABLE,
                f"{self.name} isn't in {path.parent}. Run `fedid models fetch`, or set FEDID_MODEL_DIR "
                "to a directory that contains it, or use `--model clip`.",
            )
        return path

    def get_verified_path(self) -> Path:
        return verify_checksum(self.get_path(), self.sha256)

    def fetch_file(self, mirror_url: str = DLIB_MODELS_URL) -> Path:
        """Download the file, unless a copy with the expected checksum is already there."""
        path = get_model_directory() / self.name
        if path.is_file() and files.hash_file(path).hex() == self.sha256:
            return path
        url = f"{mirror_url.rstrip('/')}/{self.name}.bz2"
        compressed = _download_bytes(url, f"You can also unpack it into {path.parent} yourself.")
        try:
            data = bz2.decompress(compressed)
        except (OSError, ValueError) as error:
            raise FedidError(Reason.MODEL_UNAVAILABLE, f"{url} is damaged, so it was not kept.") from error
        return _save_verified_file(data, url, self.sha256, path)


RESNET_WEIGHTS = DlibWeightsFile(
    "dlib_face_recognition_resnet_model_v1.dat",
    "55533b28a95800a551ba546ba62fe69625c7e95a7061c338adffead08719da30",
)
LANDMARK_WEIGHTS = DlibWeightsFile(
    "shape_predictor_5_face_landmarks.dat",
    "c4b1e9804792707d3a405c2c16a80a20269e6675021f64a41d30fffafbc41888",
)


@dataclass(frozen=True)
class HubWeightsFile:
    """A file that is downloaded from the Hugging Face hub on first use, unless the model directory has it."""

    repository: str
    name: str
    sha256: str

    def get_verified_path(self) -> Path:
        path = get_model_directory() / self.name
        return verify_checksum(path, self.sha256) if path.is_file() else self.fetch_file()

    def fetch_file(self) -> Path:
        """Download the file into the model directory, unless a copy with the expected checksum is there."""
        path = get_model_directory() / self.name
        if path.is_file() and files.hash_file(path).hex() == self.sha256:
            return path
        from huggingface_hub import constants, hf_hub_url

        hint = f"Put {self.name} in {path.parent}, or set FEDID_MODEL_DIR to a directory that contains it."
        if constants.HF_HUB_OFFLINE:
            raise FedidError(Reason.MODEL_UNAVAILABLE, f"HF_HUB_OFFLINE forbids downloads. {hint}")
        url = hf_hub_url(self.repository, self.name)
        return _save_verified_file(_download_bytes(url, hint), url, self.sha256, path)


SFACE_WEIGHTS = HubWeightsFile(
    "opencv/face_recognition_sface",
    "face_recognition_sface_2021dec_int8bq.onnx",
    "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
)
YUNET_WEIGHTS = HubWeightsFile(
    "opencv/face_detection_yunet",
    "face_detection_yunet_2023mar_int8bq.onnx",
    "49f000ec501fef24739071fc7e68267d32209045b6822c0c72dce1da25726f10",
)


def _download_bytes(url: str, hint: str) -> bytes:
    """Download `url` without retries, so that a command that has a fallback can use it quickly."""
    try:
        with urllib.request.urlopen(url, timeout=_DOWNLOAD_TIMEOUT_SECONDS) as response:
            return bytes(response.read())
    except (OSError, ValueError, HTTPException) as error:
        raise FedidError(Reason.MODEL_UNAVAILABLE, f"Can't download {url}: {error}. {hint}") from error


def _save_verified_file(data: bytes, url: str, expected_sha256: str, path: Path) -> Path:
    if hashlib.sha256(data).hexdigest() != expected_sha256:
        raise FedidError(Reason.MODEL_UNAVAILABLE, f"{url} has the wrong checksum, so it was not kept.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with files.replace_file(path) as temporary_path:
            temporary_path.write_bytes(data)
    except OSError as error:
        message = f"Can't write {path}: {error.strerror}. Set FEDID_MODEL_DIR to a writable directory."
        raise FedidError(Reason.MODEL_UNAVAILABLE, message) from error
    return path


def resolve_source(source: str, base_directory: Path) -> Path:
    """Return the local path of `source`, which is relative to `base_directory`, or download an hf:// one."""
    if not source.startswith(HUB_PREFIX):
        if not (base_directory / source).is_file():
            raise FedidError(
                Reason.MODEL_UNAVAILABLE, f"There is no ONNX model at {base_directory / source}."
            )
        return base_directory / source
    from huggingface_hub import hf_hub_download

    try:
        repository, revision, name = _parse_hub_source(source)
        return Path(hf_hub_download(repository, name, revision=revision))
    except (OSError, ValueError) as error:
        form = "hf://OWNER/REPOSITORY[@REVISION]/FILE"
        message = f"Can't download {source}. Check the network, and that the address has the form {form}."
        raise FedidError(Reason.MODEL_UNAVAILABLE, message) from error


def pin_revision(source: str) -> str:
    """Add the current commit to an hf:// address, so that a later upload doesn't change the model."""
    if not source.startswith(HUB_PREFIX):
        return source
    path = resolve_source(source, Path())
    repository, _, name = _parse_hub_source(source)
    # The hub's cache keeps each file at snapshots/COMMIT/FILE.
    return f"{HUB_PREFIX}{repository}@{path.parents[name.count('/')].name}/{name}"


def get_sibling_source(source: str, name: str) -> str:
    """Return the source of the file `name` in the same directory as `source`."""
    return source[: source.rfind("/") + 1] + name


def _parse_hub_source(source: str) -> tuple[str, str | None, str]:
    """Return the repository, revision and file name of an hf:// address."""
    owner, repository_and_revision, name = source.removeprefix(HUB_PREFIX).split("/", 2)
    repository, _, revision = repository_and_revision.partition("@")
    return f"{owner}/{repository}", revision or None, name


def verify_checksum(path: Path, expected_sha256: str) -> Path:
    if files.hash_file(path).hex() != expected_sha256:
        raise FedidError(
            Reason.MODEL_UNAVAILABLE,
            f"{path} isn't the file that this bundle was made with. Replace it, or run `fedid models fetch`.",
        )
    return path
