"""The schema of `bundle.json`: a bundle's pretrained encoders, and the results of its training."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, SerializerFunctionWrapHandler, model_serializer

MANIFEST_FORMAT_VERSION = 1

TEXT_ENCODER_BY_BUNDLE = {"sface": "fields", "resnet": "ngram", "clip": "clip"}
"""The text encoder that goes with each built-in face model."""


class _ManifestBaseModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class BuiltInFaceModelSpec(_ManifestBaseModel):
    kind: Literal["sface", "resnet", "clip"]


class OnnxFaceModelSpec(_ManifestBaseModel):
    kind: Literal["onnx"] = "onnx"
    source: str
    """A file in the bundle's directory, or hf://OWNER/REPOSITORY@COMMIT/FILE."""
    sha256: str
    bgr: bool = False
    mean: float = 127.5
    std: float = Field(default=127.5, gt=0)
    """The model is given (pixel - mean) / std, for pixels from 0 to 255."""
    detector: Literal["dlib", "yunet"] = "dlib"
    """The face detector and aligner. `fedid train` sets "yunet". A bundle without this key used dlib."""
    external: tuple[tuple[str, str], ...] = ()
    """The name and the SHA-256 of each file of weights beside the model."""

    @model_serializer(mode="wrap")
    def _omit_default_fields(self, serialize: SerializerFunctionWrapHandler) -> dict[str, object]:
        """Omit `detector` and `external` at their defaults, to keep the digest of bundles that lack them."""
        is_default = {"detector": self.detector == "dlib", "external": not self.external}
        return {name: value for name, value in serialize(self).items() if not is_default.get(name)}


class BackboneSpec(_ManifestBaseModel):
    face: Annotated[BuiltInFaceModelSpec | OnnxFaceModelSpec, Field(discriminator="kind")]
    text: Literal["fields", "ngram", "clip"]

    @property
    def face_version(self) -> str:
        """Increment the leading number if detection or cropping changes a clean photo's features."""
        return f"1 {self.face.model_dump_json(exclude={'source'})}"

    @property
    def text_version(self) -> str:
        if self.text == "clip":
            return "1 clip"
        if self.text == "fields":
            from fedid_models.biographic.fields import FieldEncoder

            return FieldEncoder.VERSION
        from fedid_models.biographic.ngram import NgramEncoder

        return NgramEncoder.VERSION


class BundleManifest(_ManifestBaseModel):
    format: int = MANIFEST_FORMAT_VERSION
    backbones: BackboneSpec
    face_min_max: tuple[float, float]
    text_min_max: tuple[float, float]
    """The lowest and the highest score between two training records: the paper's min-max ranges."""
    training: dict[str, int | float | str]
    """The training settings and the amount of data. This is informational only."""
