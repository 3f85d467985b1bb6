"""Loading bundles, and downloading their weights."""

import bz2
import hashlib
import json
import shutil

import numpy as np
import pytest

from fedid.errors import FedidError, Reason
from fedid_core.rules.conditions import NO_PHOTO
from fedid_core.rules.schema import Mode, PersonField
from fedid_models.bundles.bundle import BUILT_IN_BUNDLE_NAMES, Bundle
from fedid_models.bundles.heads import TrainedHeads
from fedid_models.bundles.weights import LANDMARK_WEIGHTS, DlibWeightsFile
from fedid_models.encoding.encoder import PersonEncoder


@pytest.fixture
def bundle_directory(tmp_path):
    return shutil.copytree(Bundle.from_name_or_path("resnet").directory, tmp_path / "mine")


def capture_error(action):
    with pytest.raises(FedidError) as caught:
        action()
    return caught.value


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def test_default_mode_supports_documented_gallery_sizes():
    max_gallery_sizes = {
        name: Bundle.from_name_or_path(name).rules.modes[Mode.SCORE].search[-1].up_to
        for name in BUILT_IN_BUNDLE_NAMES
    }
    assert (
        max_gallery_sizes["sface"] >= 10_000_000
        and max_gallery_sizes["resnet"] >= 1_000_000
        and max_gallery_sizes["clip"] >= 5_000
    )
    report = json.loads((Bundle.from_name_or_path("sface").directory / "calibration.json").read_text())
    assert 10_000_000 in report["modes"]["score"]["extrapolated"]


def test_sface_has_a_review_for_every_check_and_grades_every_field():
    rules = Bundle.from_name_or_path("sface").rules
    assert set(rules.modes) == set(Mode) and {grade.field for grade in rules.grades} == set(PersonField)
    for mode, rule in rules.modes.items():
        for criteria in (rule.verify, *rule.search):
            assert (criteria.review is None) == mode.is_lead
            assert mode.is_lead or (NO_PHOTO in criteria.review.score_names) == (
                mode.needs_photo and mode.needs_name
            )


def test_first_release_bundle_loads_with_same_digest(bundle_directory):
    """The rules are those of the first release, reduced to one mode and one gallery size."""
    digest = "82767a707a0b47ae375f5c393293e4208772ab6460a9ea26bb59ac284e46cb98"
    face, text = [-2.645000128746034, 1.0], [-1.0, 0.8991596638655461]
    rule = {
        "comparisons": [{"biometric": 0.2838, "biographic": 0.5575}, {"biometric": 0.5163}],
        "verify": [0.2635, 0.3118],
        "search": [{"up_to": 20, "thresholds": [0.2635, 0.3118]}],
    }
    ranges = {"biometric": face, "biographic": text, "fused_first": face, "fused_second": text}
    released = {"format": 1, "encoder_digest": digest, "score_ranges": ranges, "modes": {"score": rule}}
    (bundle_directory / "rules.json").write_text(json.dumps(released))
    assert (
        Bundle.from_name_or_path(bundle_directory).digest
        == Bundle.from_name_or_path("resnet").digest
        == digest
    )


@pytest.mark.parametrize("name", BUILT_IN_BUNDLE_NAMES)
def test_arbitrary_features_score_within_declared_range(name):
    bundle = Bundle.from_name_or_path(name)
    heads, random = bundle.load_heads(), np.random.default_rng(0)
    offsets = random.normal(size=(300, len(heads.face.mean))) * 10 ** random.uniform(-9, 3, (300, 1))
    records, probes = heads.compute_face_templates(heads.face.mean + np.vstack([offsets, -offsets]))
    low, high = bundle.rules.scores["biometric"].range
    assert low - 1e-9 <= (probes @ records.T).min() and (probes @ records.T).max() <= high + 1e-9
    assert heads.clarity or np.diag(probes @ records.T) == pytest.approx(1)


def test_thresholds_do_not_affect_digest(bundle_directory):
    edit_json(bundle_directory / "rules.json", lambda rules: rules["modes"]["face"]["search"].pop())
    changed, original = Bundle.from_name_or_path(bundle_directory), Bundle.from_name_or_path("resnet")
    assert changed.name == "mine" and changed.rules != original.rules
    assert changed.rules.encoder_digest == original.rules.encoder_digest


def change_weight(bundle_directory):
    heads = TrainedHeads.from_bytes((bundle_directory / "heads.safetensors").read_bytes())
    heads.face.linear[0, 0] += 0.1
    (bundle_directory / "heads.safetensors").write_bytes(heads.to_bytes())


CORRUPTIONS = {
    "other heads": (change_weight, Reason.ENCODER_MISMATCH),
    "another face model": (
        lambda directory: edit_json(
            directory / "bundle.json", lambda document: document["backbones"]["face"].update(kind="clip")
        ),
        Reason.ENCODER_MISMATCH,
    ),
    "newer manifest": (
        lambda directory: edit_json(directory / "bundle.json", lambda document: document.update(format=2)),
        Reason.FORMAT_TOO_NEW,
    ),
    "newer rules": (
        lambda directory: edit_json(directory / "rules.json", lambda document: document.update(format=4)),
        Reason.FORMAT_TOO_NEW,
    ),
    "a narrowed score range": (
        lambda directory: edit_json(
            directory / "rules.json", lambda document: document["scores"]["biometric"].update(range=[0, 1])
        ),
        Reason.ENCODER_MISMATCH,
    ),
    "not calibrated": (lambda directory: (directory / "rules.json").unlink(), Reason.CONFIG_INVALID),
    "no heads": (lambda directory: (directory / "heads.safetensors").unlink(), Reason.CONFIG_INVALID),
    "truncated heads": (
        lambda directory: (directory / "heads.safetensors").write_bytes(b"\0" * 9),
        Reason.CONFIG_INVALID,
    ),
    "not JSON": (lambda directory: (directory / "bundle.json").write_text("{"), Reason.CONFIG_INVALID),
    "no directory": (shutil.rmtree, Reason.CONFIG_INVALID),
}


@pytest.mark.parametrize("case", CORRUPTIONS)
def test_a_damaged_bundle_is_refused(bundle_directory, case):
    corrupt_bundle, reason = CORRUPTIONS[case]
    corrupt_bundle(bundle_directory)
    assert capture_error(lambda: Bundle.from_name_or_path(bundle_directory)).reason is reason


def test_missing_or_corrupt_weights_error_names_fetch_command(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDID_MODEL_DIR", str(tmp_path))
    Bundle.from_name_or_path("clip").check_weights()
    missing_file_error = capture_error(Bundle.from_name_or_path("resnet").check_weights)
    (tmp_path / LANDMARK_WEIGHTS.name).write_bytes(b"something else")
    checksum_error = capture_error(lambda: PersonEncoder(Bundle.from_name_or_path("resnet")))
    for error in (missing_file_error, checksum_error):
        assert error.reason is Reason.MODEL_UNAVAILABLE and "fedid models fetch" in error.message


def test_fetch_saves_only_file_with_expected_checksum(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDID_MODEL_DIR", str(tmp_path / "models"))
    file, mirror = DlibWeightsFile("net.dat", hashlib.sha256(b"weights").hexdigest()), tmp_path.as_uri()
    download = tmp_path / "net.dat.bz2"
    for content in (None, b"not compressed", bz2.compress(b"weights")[:-8], bz2.compress(b"other weights")):
        if content:
            download.write_bytes(content)
        assert capture_error(lambda: file.fetch_file(mirror)).reason is Reason.MODEL_UNAVAILABLE
        assert not (tmp_path / "models").exists()
    download.write_bytes(bz2.compress(b"weights"))
    assert file.fetch_file(mirror).read_bytes() == b"weights"
    download.unlink()
    assert file.fetch_file(mirror) == file.get_verified_path()
