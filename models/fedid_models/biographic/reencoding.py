"""Replaces the biographic part of a stored record's templates, without needing its photo."""

import numpy as np

from fedid_core.rules.schema import DIMENSIONS, Templates
from fedid_models.encoding.templates import ModalityEncodings, PersonEncoding
from fedid_models.schemes.interface import FACE_SCORE

# The coordinates that hold the face encoding, keyed by the name of a plane or of the score that reads it.
_FACE_MASKS = {
    FACE_SCORE: np.ones(DIMENSIONS, bool),
    "fused_first": np.ones(DIMENSIONS, bool),
    "fused": np.arange(DIMENSIONS) < DIMENSIONS // 2,
}


def replace_details(
    stored_templates: PersonEncoding, details_templates: PersonEncoding, has_photo: bool
) -> PersonEncoding:
    """Merge the face part of `stored_templates` with `details_templates`, which has no face part."""
    face = (
        PersonEncoding(
            _extract_face_templates(stored_templates.record), _extract_face_templates(stored_templates.probe)
        )
        if has_photo
        else None
    )
    return ModalityEncodings(face, details_templates).merge_modalities()


def _extract_face_templates(vectors: Templates) -> Templates:
    return {name: vectors[name] * mask for name, mask in _FACE_MASKS.items() if name in vectors}


def are_templates_equal(first: Templates, second: Templates) -> bool:
    """Compare up to floating-point rounding. A missing vector equals a zero vector."""
    return all(
        np.allclose(first.get(name, 0), second.get(name, 0), atol=1e-6)
        for name in first.keys() | second.keys()
    )
