"""Frozen CLIP ViT-B/32: the paper's image and text encoders."""

from collections.abc import Callable, Sequence

import numpy as np
import open_clip
import torch
from PIL import Image

from fedid.errors import FedidError, Reason
from fedid_core.comparator import Floats
from fedid_models.face.detection.subject_selection import DetectedFace
from fedid_models.photo.decoding import PixelArray

_ARCHITECTURE = "ViT-B-32-quickgelu"
_INPUT_SIDE_PIXELS = 224

# Each crop's side in face widths, and whether it is mirrored. CLIP encodes clothes and backgrounds as much as
# faces, so both crops are tight. They are shifted upward to include the forehead.
_CROP_SPECS = ((1.2, False), (1.6, True))
_CROP_UPWARD_OFFSET = 0.1


def get_torch_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class ClipModel:
    def __init__(self) -> None:
        self._device = get_torch_device()
        try:
            self._model = open_clip.create_model(_ARCHITECTURE, "openai", device=self._device).eval()
        except (OSError, RuntimeError) as error:
            message = "Can't load CLIP. Its first use downloads 600 MB from the Hugging Face hub."
            raise FedidError(Reason.MODEL_UNAVAILABLE, message) from error
        self._tokenizer = open_clip.get_tokenizer(_ARCHITECTURE)
        # bfloat16 is several times faster, and changes scores by less than the comparator's transition band.
        self._use_bfloat16 = self._device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()

    def embed_faces(self, faces: Sequence[DetectedFace]) -> Floats:
        views = np.stack([_crop_face(face, *view) for face in faces for view in _CROP_SPECS])
        pixels = (views / 255 - open_clip.OPENAI_DATASET_MEAN) / open_clip.OPENAI_DATASET_STD
        vectors = self._run_encoder(
            self._model.encode_image, torch.from_numpy(pixels).float().permute(0, 3, 1, 2)
        )
        return vectors.reshape(len(faces), -1)

    def embed_prompts(self, prompts: Sequence[str]) -> Floats:
        return self._run_encoder(self._model.encode_text, self._tokenizer(list(prompts)))

    def _run_encoder(
        self, encode_batch: Callable[[torch.Tensor], torch.Tensor], batch: torch.Tensor
    ) -> Floats:
        with torch.inference_mode(), torch.autocast("cpu", enabled=self._use_bfloat16):
            vectors = encode_batch(batch.to(self._device))
        return torch.nn.functional.normalize(vectors.double()).cpu().numpy()


def _crop_face(face: DetectedFace, scale: float, is_mirrored: bool) -> PixelArray:
    half, x, y = face.width * scale / 2, face.x, face.y - _CROP_UPWARD_OFFSET * face.width
    box = (round(x - half), round(y - half), round(x + half), round(y + half))
    view = np.asarray(
        Image.fromarray(face.image)
        .crop(box)
        .resize((_INPUT_SIDE_PIXELS, _INPUT_SIDE_PIXELS), Image.Resampling.BICUBIC)
    )
    return view[:, ::-1] if is_mirrored else view
