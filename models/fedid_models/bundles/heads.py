"""The trained heads of a bundle, in plain NumPy. They turn pretrained features into templates."""

from dataclasses import dataclass, fields

import numpy as np
import safetensors.numpy

from fedid_core.comparator import Floats
from fedid_core.rules.schema import DIMENSIONS

FACE_DIMENSIONS = DIMENSIONS - 2
"""The size of a face vector with density normalization. The other two coordinates are its factor and 1."""

_KERNEL_CONCENTRATION = 3.0


def l2_normalize(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12))


@dataclass(frozen=True)
class MlpHead:
    """A linear map in parallel with one hidden layer, which may be empty. The paper's BMMLP or BGMLP."""

    mean: Floats
    linear: Floats
    hidden: Floats
    hidden_bias: Floats
    output: Floats

    @classmethod
    def from_projection(cls, mean: Floats, linear: Floats) -> "MlpHead":
        input_size, output_size = linear.shape
        return cls(mean, linear, np.zeros((input_size, 0)), np.zeros(0), np.zeros((0, output_size)))

    def __call__(self, features: Floats) -> Floats:
        x = features - self.mean
        return l2_normalize(x @ self.linear + np.maximum(x @ self.hidden + self.hidden_bias, 0) @ self.output)


@dataclass(frozen=True)
class DensityNormalizer:
    """Computes a factor near 1 that scales a face's distances. It is larger if many strangers resemble it.

    A face model maps some groups of people, and some kinds of photo, closer together than others. Without
    this factor, one threshold would be too lenient for those groups and too strict for the rest.
    """

    anchors: Floats
    coefficients: Floats
    bounds: Floats

    @staticmethod
    def build_design_matrix(vectors: Floats, anchors: Floats) -> Floats:
        return np.hstack(
            [np.exp(_KERNEL_CONCENTRATION * vectors @ anchors.T), vectors, np.ones((len(vectors), 1))]
        )

    def __call__(self, vectors: Floats) -> Floats:
        return np.asarray(
            np.exp(self.build_design_matrix(vectors, self.anchors) @ self.coefficients).clip(*self.bounds)
        )


@dataclass(frozen=True)
class QualityScaler:
    """Computes a factor of at most 1 that scales down the template of a clear photo, whose norm is larger.

    Non-mated scores are highest between studio portraits, whose mated scores are well above the threshold.
    No score is raised, so an impostor who degrades their photo gets at most the unscaled cosine.
    """

    usual_length: Floats

    def __call__(self, features: Floats) -> Floats:
        return np.asarray(
            self.usual_length / np.maximum(np.linalg.norm(features, axis=-1), self.usual_length)
        )


@dataclass(frozen=True)
class TrainedHeads:
    """Each scheme uses only some of these heads. The field names are the stored tensors' prefixes."""

    face: MlpHead
    crowding: DensityNormalizer | None = None
    text: MlpHead | None = None
    """The head for CLIP's text features."""
    clarity: QualityScaler | None = None
    """Used only if `crowding` is None."""
    fused_face: MlpHead | None = None
    fused_details: MlpHead | None = None
    """`fused_face` and `fused_details` each produce half of a fused template that fits in one plane."""

    @property
    def face_score_range(self) -> tuple[float, float]:
        return 1 - 2 * (float(self.crowding.bounds[1]) if self.crowding else 1.0) ** 2, 1.0

    def compute_face_templates(self, features: Floats) -> tuple[Floats, Floats]:
        """Return the record templates and the probe templates for the rows of `features`.

        With `crowding` factors a and b, a probe and a record have the inner product 1 - (1 - cosine) * a * b.
        Otherwise it is the cosine times both `clarity` factors.
        """
        if not self.crowding:
            vectors = self.face(l2_normalize(features)) * (
                self.clarity(features)[:, None] if self.clarity else 1
            )
            return vectors, vectors
        vectors = self.face(features)
        density_factors, ones = self.crowding(vectors), np.ones(len(vectors))
        scaled_vectors = vectors * density_factors[:, None]
        return np.column_stack([scaled_vectors, density_factors, ones]), np.column_stack(
            [scaled_vectors, -density_factors, ones]
        )

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save(
            {
                f"{name}.{field.name}": np.ascontiguousarray(getattr(head, field.name), np.float32)
                for name, head in vars(self).items()
                if head
                for field in fields(head)
            }
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "TrainedHeads":
        tensors_by_head: dict[str, dict[str, Floats]] = {}
        for key, tensor in safetensors.numpy.load(data).items():
            name, field = key.split(".")
            tensors_by_head.setdefault(name, {})[field] = tensor.astype(np.float64)
        density_normalizer = (
            DensityNormalizer(**tensors_by_head.pop("crowding")) if "crowding" in tensors_by_head else None
        )
        quality_scaler = (
            QualityScaler(**tensors_by_head.pop("clarity")) if "clarity" in tensors_by_head else None
        )
        return cls(
            crowding=density_normalizer,
            clarity=quality_scaler,
            **{name: MlpHead(**tensors) for name, tensors in tensors_by_head.items()},
        )
