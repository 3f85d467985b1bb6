"""Writing the files of a bundle, for `fedid train` and `fedid calibrate`."""

import shutil
from pathlib import Path

from pydantic import BaseModel

from fedid_core.rules.schema import MatchRules
from fedid_models.bundles import weights
from fedid_models.bundles.bundle import HEADS_FILE_NAME, MANIFEST_FILE_NAME, RULES_FILE_NAME, EncoderModel
from fedid_models.bundles.heads import TrainedHeads
from fedid_models.bundles.manifest import (
    BackboneSpec,
    BundleManifest,
    OnnxFaceModelSpec,
)

CALIBRATION_FILE_NAME = "calibration.json"
ONNX_MODEL_FILE_NAME = "face.onnx"


def save_model(
    output_directory: Path, manifest: BundleManifest, heads: TrainedHeads, source_directory: Path
) -> None:
    """Write `manifest` and `heads` to `output_directory`.

    A local ONNX model, whose path is relative to `source_directory`, is copied into the bundle.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    face = manifest.backbones.face
    if isinstance(face, OnnxFaceModelSpec) and not face.source.startswith(weights.HUB_PREFIX):
        if (source := source_directory / face.source).resolve() != (
            output_directory / ONNX_MODEL_FILE_NAME
        ).resolve():
            shutil.copyfile(source, output_directory / ONNX_MODEL_FILE_NAME)
            for name, _ in face.external:
                shutil.copyfile(source.with_name(name), output_directory / name)
        backbones = BackboneSpec(
            face=face.model_copy(update={"source": ONNX_MODEL_FILE_NAME}), text=manifest.backbones.text
        )
        manifest = manifest.model_copy(update={"backbones": backbones})
    (output_directory / HEADS_FILE_NAME).write_bytes(heads.to_bytes())
    _write_json(output_directory / MANIFEST_FILE_NAME, manifest)


def save_bundle(
    output_directory: Path, model: EncoderModel, rules: MatchRules, calibration_report: BaseModel
) -> None:
    save_model(output_directory, model.manifest, model.load_heads(), model.directory)
    _write_json(output_directory / RULES_FILE_NAME, rules)
    _write_json(output_directory / CALIBRATION_FILE_NAME, calibration_report)


def _write_json(path: Path, document: BaseModel) -> None:
    path.write_text(document.model_dump_json(indent=1) + "\n")
