"""The probe-side correction for a defect that two photos share, such as sunglasses or a stretched image.

A defect moves every face's features in much the same direction, which raises the score of strangers who both
have it. A probe that shows the defect is moved the other way. Record templates don't change.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from fedid_core.comparator import Floats
from fedid_models.bundles.bundle import EncoderModel
from fedid_models.bundles.heads import l2_normalize

CORRECTION_PATH = Path(__file__).with_name("sface_correction.safetensors")
"""It depends only on SFace, so it is outside the bundles and their encoder digests."""

# The correction is at full strength this far above a defect's minimum cosine.
_RAMP_WIDTH = 0.12


@dataclass(frozen=True)
class DefectCorrection:
    directions: Floats
    """A unit vector for each defect."""
    min_cosines: Floats
    """For each defect, the cosine with its direction below which a template is left as it is."""
    overshoots: Floats
    """For each defect, how far below zero the probe's component along its direction ends.

    A defect also hides some of what tells faces apart, so zero would verify too many strangers.
    """

    def correct_templates(self, record_templates: Floats) -> Floats:
        """Return the probe for each of `record_templates`. No norm increases, so scores keep their range."""
        lengths = np.linalg.norm(record_templates, axis=-1)
        weights = np.clip(
            (l2_normalize(record_templates) @ self.directions.T - self.min_cosines) / _RAMP_WIDTH, 0, 1
        )
        probes = record_templates
        for direction, overshoot, weight in zip(self.directions, self.overshoots, weights.T, strict=True):
            excess = np.maximum(probes @ direction + overshoot * lengths, 0)
            probes = probes - np.multiply.outer(weight * excess, direction)
        too_long = np.linalg.norm(probes, axis=-1) > lengths
        return np.where(too_long[..., None], l2_normalize(probes) * lengths[..., None], probes)


def load_defect_correction(model: EncoderModel) -> DefectCorrection | None:
    """The correction in the space of `model`'s templates, or None unless its face model is SFace."""
    if model.manifest.backbones.face.kind != "sface":
        return None
    tensors = safetensors.numpy.load_file(CORRECTION_PATH)
    # SFace's head only centres, rotates and scales, so it preserves the fitted cosines.
    directions = l2_normalize(tensors["directions"] @ model.load_heads().face.linear)
    return DefectCorrection(directions, tensors["min_cosines"], tensors["overshoots"])
