"""Training settings."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrainingPreset:
    epochs: int
    batch: int
    face_rate: float
    text_rate: float
    """`face_rate` and `text_rate` are the learning rates of the two heads."""
    warm_start: bool
    """Start CLIP's heads from a linear discriminant, and not from random weights."""
    each_modality: bool
    """Add a loss for the face vector and one for the text vector to the loss on their concatenation."""
    crowding: float
    """The strength of density normalization. 0 disables it."""


TRAINING_PRESETS = {
    # A few hundred people with two photos are quickly overfitted, so the face head has a low learning rate.
    "default": TrainingPreset(20, 1024, 1e-5, 1e-3, warm_start=True, each_modality=True, crowding=0.7),
    "paper": TrainingPreset(5, 256, 1e-5, 1e-5, warm_start=False, each_modality=False, crowding=0.0),
}
