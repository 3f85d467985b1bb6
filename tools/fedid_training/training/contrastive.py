"""The paper's training: its face head (BMMLP) and text head (BGMLP) on frozen CLIP, by contrastive loss."""

import math

import numpy as np
import torch
from torch.nn import functional

from fedid_core.comparator import Floats
from fedid_models.bundles.heads import MlpHead
from fedid_models.encoding.clip import get_torch_device
from fedid_training.progress import ProgressTracker
from fedid_training.training.linear import LabelArray
from fedid_training.training.presets import TrainingPreset

_HIDDEN_SIZE = 256
_TEMPERATURE = 0.07
_DROPOUT_RATE = 0.2


class _TrainableHead(torch.nn.Module):
    """One modality's head, and the examples that it learns from."""

    def __init__(self, initial_head: MlpHead, features: Floats, labels: LabelArray, warm_start: bool) -> None:
        super().__init__()
        # Features get unit variance, so that a learning rate means the same for every encoder.
        self._mean, self._std = initial_head.mean, float((features - initial_head.mean).std())
        self._features = torch.tensor(
            (features - initial_head.mean) / self._std, dtype=torch.float32, device=get_torch_device()
        )
        by_person = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
        self.rows_by_person = [rows for rows in by_person if len(rows) > 1]
        input_size, output_size = initial_head.linear.shape
        self.linear = torch.nn.Linear(input_size, output_size, bias=False)
        self.hidden = torch.nn.Linear(input_size, _HIDDEN_SIZE)
        self.output = torch.nn.Linear(_HIDDEN_SIZE, output_size, bias=False)
        if warm_start:
            self.linear.weight.data = torch.tensor(
                initial_head.linear.T * self._std * math.sqrt(output_size)
            ).float()
            torch.nn.init.zeros_(self.output.weight)
        self.to(get_torch_device())

    def forward(self, person_count: int, random: np.random.Generator) -> torch.Tensor:
        """Encode two examples each of `person_count` random people. The shape is (2, person_count, size)."""
        person_indices = random.choice(len(self.rows_by_person), person_count, replace=False)
        pairs = np.array([random.permutation(self.rows_by_person[person])[:2] for person in person_indices])
        x = self._features[torch.from_numpy(pairs.T)]
        hidden = functional.dropout(functional.relu(self.hidden(x)), _DROPOUT_RATE)
        return functional.normalize(self.linear(x) + self.output(hidden), dim=-1)

    def to_mlp_head(self) -> MlpHead:
        linear, hidden, bias, output = (
            tensor.detach().cpu().double().numpy().T
            for tensor in (self.linear.weight, self.hidden.weight, self.hidden.bias, self.output.weight)
        )
        return MlpHead(self._mean, linear / self._std, hidden / self._std, bias, output)


def _compute_contrastive_loss(pairs: torch.Tensor) -> torch.Tensor:
    logits = pairs[0] @ pairs[1].T / _TEMPERATURE
    targets = torch.arange(len(logits), device=logits.device)
    return functional.cross_entropy(logits, targets) + functional.cross_entropy(logits.T, targets)


def train_heads(
    faces: tuple[MlpHead, Floats, LabelArray],
    texts: tuple[MlpHead, Floats, LabelArray],
    preset: TrainingPreset,
    seed: int,
    track_progress: ProgressTracker,
) -> tuple[MlpHead, MlpHead]:
    """Each modality is given as its linear discriminant, its features and their labels.

    A batch pairs one person's two photos with any person's two records. Names are independent of faces, and
    this lets people without photos contribute.
    """
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    face, text = _TrainableHead(*faces, preset.warm_start), _TrainableHead(*texts, preset.warm_start)
    groups = [(face, preset.face_rate), (text, preset.text_rate)]
    optimizer = torch.optim.AdamW([{"params": head.parameters(), "lr": rate} for head, rate in groups])
    face_count, text_count = (min(preset.batch // 2, len(head.rows_by_person)) for head in (face, text))
    pair_count = min(face_count, text_count)
    for _ in track_progress(range(preset.epochs * math.ceil(len(texts[1]) / preset.batch)), "Training"):
        face_pairs, text_pairs = face(face_count, random), text(text_count, random)
        loss = _compute_contrastive_loss(
            torch.cat([face_pairs[:, :pair_count], text_pairs[:, :pair_count]], dim=-1) / math.sqrt(2)
        )
        if preset.each_modality:
            loss = loss + _compute_contrastive_loss(face_pairs) + _compute_contrastive_loss(text_pairs)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
    return face.to_mlp_head(), text.to_mlp_head()
