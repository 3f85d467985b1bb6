"""Custom ONNX face models. The test model averages patches of pixels, so its output reveals its input."""

import io
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from typer.testing import CliRunner

from fedid.errors import FedidError, Reason
from fedid.person_input import PersonInput
from fedid_cli.commands.models import app
from fedid_models.bundles.bundle import EncoderModel
from fedid_models.bundles.heads import l2_normalize
from fedid_models.bundles.manifest import BackboneSpec, OnnxFaceModelSpec
from fedid_models.bundles.weights import SFACE_WEIGHTS
from fedid_models.encoding.encoder import PersonEncoder
from fedid_models.face.alignment import YunetAligner
from fedid_models.face.backbones.onnx_model import OnnxFaceModel
from fedid_models.face.backbones.onnx_session import open_session
from fedid_models.face.backbones.sface import SfaceModel
from fedid_models.face.detection.subject_selection import DetectedFace
from fedid_models.face.dlib_alignment import DlibAligner, DlibLandmarkPredictor
from fedid_models.photo.decoding import decode_photo
from fedid_training.training.onnx_spec import build_onnx_spec


def write_model(path, side=112, step="Mul", constant=1.0, **save_options):
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        patches (float[1, 3, {side}, {side}] image) => (float[1, 192] vector) {{
            stepped = {step}(image, constant)
            pooled = AveragePool<kernel_shape = [14, 14], strides = [14, 14]>(stepped)
            vector = Flatten(pooled)
        }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full(side, constant, "f4"), "constant"))
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, **save_options)
    return path


EXTERNAL_DATA_OPTIONS = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}


def load_model(path, **settings):
    return OnnxFaceModel(build_onnx_spec(str(path), **settings), Path())


@pytest.mark.parametrize("aligner", [YunetAligner, DlibAligner])
def test_aligner_moves_eyes_to_reference_positions(read_photo, aligner):
    tilted = io.BytesIO()
    Image.fromarray(decode_photo(read_photo(2))).rotate(15).save(tilted, "BMP")
    _, shape = DlibLandmarkPredictor().predict_landmarks(
        DetectedFace(aligner().align_face(tilted.getvalue()), 56, 66, 84, 1)
    )
    points = np.array([(point.x, point.y) for point in shape.parts()])
    assert points[:4].reshape(2, 2, 2).mean(axis=1) == pytest.approx(
        np.array([[73.5, 51.5], [38.3, 51.7]]), abs=3
    )


def test_bgr_option_reverses_channel_order(tmp_path, read_photo):
    path = write_model(tmp_path / "model.onnx")
    rgb, bgr = (
        load_model(path, bgr=is_bgr).embed_photo(read_photo(2)).reshape(3, -1) for is_bgr in (False, True)
    )
    assert rgb[::-1] == pytest.approx(bgr)
    assert rgb != pytest.approx(bgr)


def test_a_bundle_made_with_dlib_keeps_its_version_and_its_alignment(tmp_path, read_photo):
    new = build_onnx_spec(str(write_model(tmp_path / "model.onnx")))
    old = OnnxFaceModelSpec.model_validate({"source": new.source, "sha256": new.sha256})
    version = f'1 {{"kind":"onnx","sha256":"{new.sha256}","bgr":false,"mean":127.5,"std":127.5}}'
    assert BackboneSpec(face=old, text="ngram").face_version == version
    assert BackboneSpec(face=new, text="ngram").face_version != version
    patches = DlibAligner().align_face(read_photo(2)).reshape(8, 14, 8, 14, 3).mean(axis=(1, 3)) - 127.5
    expected = l2_normalize(patches.transpose(2, 0, 1).ravel())
    assert OnnxFaceModel(old, Path()).embed_photo(read_photo(2)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("step", "constant", "expects_raw_pixels"),
    [
        ("Sub", 127.5, True),
        ("Add", -104, True),
        ("Div", 255, True),
        ("Mul", 1 / 128, True),
        ("Mul", 2, False),
    ],
)
def test_model_with_input_normalization_gets_raw_pixels(tmp_path, step, constant, expects_raw_pixels):
    source = str(write_model(tmp_path / "model.onnx", step=step, constant=constant, **EXTERNAL_DATA_OPTIONS))
    assert (build_onnx_spec(source).mean, build_onnx_spec(source).std) == (
        (0, 1) if expects_raw_pixels else (127.5, 127.5)
    )
    assert build_onnx_spec(source, mean=3).mean == 3


def test_sface_works_as_custom_model(read_photo):
    assert (
        load_model(SFACE_WEIGHTS.get_verified_path()).embed_photo(read_photo(2))
        @ l2_normalize(SfaceModel().embed_photo(read_photo(2)))
        > 0.95
    )


def test_unsupported_model_is_rejected(tmp_path):
    (tmp_path / "text.onnx").write_text("not a model")
    for path in (write_model(tmp_path / "model.onnx", side=113), tmp_path / "text.onnx"):
        with pytest.raises(FedidError, match="112 x 112") as caught:
            load_model(path)
        assert caught.value.reason is Reason.MODEL_UNAVAILABLE


@pytest.mark.parametrize("changed_file", ["model.onnx", "weights.bin"])
def test_a_hub_model_is_pinned_by_its_commit_and_the_hash_of_each_file(tmp_path, monkeypatch, changed_file):
    snapshots, latest_revision = tmp_path / "snapshots", "first"
    write_model(snapshots / "first/onnx/model.onnx", **EXTERNAL_DATA_OPTIONS)

    def download_from_hub(repository, name, revision):
        assert repository == "agency/faces"
        return str(snapshots / (revision or latest_revision) / name)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download_from_hub)
    spec = build_onnx_spec("hf://agency/faces/onnx/model.onnx")
    assert spec.source == "hf://agency/faces@first/onnx/model.onnx"
    latest_revision = "second"
    OnnxFaceModel(OnnxFaceModelSpec.model_validate_json(spec.model_dump_json()), tmp_path)
    (snapshots / "first/onnx" / changed_file).write_bytes(bytes(448))
    with pytest.raises(FedidError, match="isn't the file"):
        OnnxFaceModel(spec, tmp_path)


def test_session_thread_count_equals_core_count(tmp_path, monkeypatch):
    monkeypatch.setattr("fedid_models.face.backbones.onnx_session.CORE_COUNT", 3)
    assert open_session(write_model(tmp_path / "model.onnx")).get_session_options().intra_op_num_threads == 3


def test_trained_bundle_contains_copy_of_model(tmp_path, read_photo):
    rows, photos = ["id,name,photo"], {}
    for person in range(1, 6):
        for side in (300, 360):
            image = Image.open(io.BytesIO(read_photo(person)))
            image.thumbnail((side, side))
            image.save(photos.setdefault((person, side), tmp_path / f"{person}-{side}.jpg"))
            rows.append(f"{person},Ann Pham,{person}-{side}.jpg")
    (tmp_path / "train.csv").write_text("\n".join(rows))
    path = write_model(tmp_path / "model.onnx")
    arguments = ["train", tmp_path / "train.csv", "--model", path, "--out", tmp_path / "bundle"]
    assert CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).exit_code == 0
    path.unlink()

    model = EncoderModel.from_name_or_path(shutil.move(tmp_path / "bundle", tmp_path / "moved"))
    model.check_weights()
    people = [
        PersonInput(name="Ann Pham", photo=photos[key].read_bytes()) for key in ((1, 300), (1, 360), (2, 360))
    ]
    record, same, other = PersonEncoder(model).encode_people(people)
    assert np.isfinite(record.record["fused"]).all()
    face = record.record["biometric"]
    assert face @ same.probe["biometric"] > face @ other.probe["biometric"] + 0.3
