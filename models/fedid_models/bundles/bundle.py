"""Bundles: directories that define how a person is encoded and which scores match. This loads no model.

bundle.json         the pretrained encoders and the min-max ranges      from `fedid train`
heads.safetensors   the trained heads                                   from `fedid train`
rules.json          weights and thresholds: all the authority reads     from `fedid calibrate`
calibration.json    the evidence for the thresholds                     from `fedid calibrate`
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from safetensors import SafetensorError

from fedid.errors import FedidError, Reason
from fedid_core.rules.schema import MatchRules, Plane, ScoreDefinition
from fedid_core.settings import read_document, read_rules
from fedid_core.storage import files
from fedid_models.bundles.heads import TrainedHeads
from fedid_models.bundles.manifest import (
    TEXT_ENCODER_BY_BUNDLE,
    BundleManifest,
)
from fedid_models.face.backbones.interface import check_face_weights
from fedid_models.schemes.interface import TemplateScheme, create_scheme

BUILT_IN_BUNDLE_NAMES = tuple(TEXT_ENCODER_BY_BUNDLE)

MANIFEST_FILE_NAME = "bundle.json"
HEADS_FILE_NAME = "heads.safetensors"
RULES_FILE_NAME = "rules.json"


@dataclass(frozen=True)
class EncoderModel:
    """A bundle's encoders and heads, which determine its templates. It excludes the match rules."""

    name: str
    directory: Path
    manifest: BundleManifest
    digest: str

    @classmethod
    def from_name_or_path(cls, name_or_path: str | Path) -> "EncoderModel":
        directory = _resolve_bundle_directory(name_or_path)
        _require_file(directory / MANIFEST_FILE_NAME, "Make a bundle with `fedid train`.")
        manifest = read_document(directory / MANIFEST_FILE_NAME, BundleManifest)
        _require_file(directory / HEADS_FILE_NAME, "Copy the bundle again.")
        backbones = manifest.backbones
        digest_parts = (
            backbones.face_version,
            backbones.text_version,
            files.hash_file(directory / HEADS_FILE_NAME).hex(),
        )
        return cls(
            directory.name, directory, manifest, hashlib.sha256("\n".join(digest_parts).encode()).hexdigest()
        )

    def load_heads(self) -> TrainedHeads:
        try:
            return TrainedHeads.from_bytes((self.directory / HEADS_FILE_NAME).read_bytes())
        except (SafetensorError, KeyError, TypeError, ValueError):
            message = f"{self.directory / HEADS_FILE_NAME} is damaged. Copy the bundle again."
            raise FedidError(Reason.CONFIG_INVALID, message) from None

    @cached_property
    def scheme(self) -> TemplateScheme:
        return create_scheme(self.manifest.backbones, self.load_heads())

    @property
    def planes(self) -> tuple[Plane, ...]:
        return self.scheme.planes

    @property
    def scores(self) -> dict[str, ScoreDefinition]:
        return self.scheme.scores

    def check_weights(self) -> None:
        """Raise unless the face model's weights are available. CLIP's are downloaded on first use."""
        check_face_weights(self.manifest.backbones.face, self.directory)


@dataclass(frozen=True)
class Bundle(EncoderModel):
    rules: MatchRules

    @classmethod
    def from_name_or_path(cls, name_or_path: str | Path) -> "Bundle":
        model = EncoderModel.from_name_or_path(name_or_path)
        _require_file(model.directory / RULES_FILE_NAME, "Set its thresholds with `fedid calibrate`.")
        rules = read_rules(model.directory / RULES_FILE_NAME)
        # Older rules may use fewer scores than the encoders now offer.
        scores_agree = rules.scores.items() <= model.scores.items()
        if (rules.encoder_digest, rules.planes) != (model.digest, model.planes) or not scores_agree:
            raise FedidError(
                Reason.ENCODER_MISMATCH,
                f"The thresholds in {model.directory} were set for other encoders or heads. "
                "Copy the bundle again, or run `fedid calibrate`.",
            )
        return cls(model.name, model.directory, model.manifest, model.digest, rules)


def _resolve_bundle_directory(name_or_path: str | Path) -> Path:
    if name_or_path in BUILT_IN_BUNDLE_NAMES:
        return Path(__file__).parent / name_or_path
    if not Path(name_or_path).is_dir():
        message = (
            f"There is no bundle at {name_or_path}. "
            f"Give {', '.join(BUILT_IN_BUNDLE_NAMES)} or a bundle's directory."
        )
        raise FedidError(Reason.CONFIG_INVALID, message, "model")
    return Path(name_or_path).resolve()


def _require_file(path: Path, hint: str) -> None:
    if not path.is_file():
        raise FedidError(Reason.CONFIG_INVALID, f"{path} is missing. {hint}")
