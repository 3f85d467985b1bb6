"""Extraction of the pretrained encoders' features, before any head. Only the encoders in use are imported."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeVar

import numpy as np

from fedid.errors import FedidError
from fedid.person_input import PersonInput
from fedid_core.comparator import Floats
from fedid_core.concurrency import parallel_map
from fedid_models.bundles.manifest import BackboneSpec
from fedid_models.face.backbones.interface import load_face_model

if TYPE_CHECKING:
    from fedid_models.encoding.clip import ClipModel

EXTRACTION_BATCH_SIZE = 16

T = TypeVar("T")
R = TypeVar("R")

_EmbedFunction = Callable[[list[bytes]], list[Floats | FedidError]]


class FeatureStore(Protocol):
    """A cache of features, which training and evaluation supply. A node doesn't use one."""

    def compute_key(self, encoder_version: str, content: bytes) -> bytes: ...

    def get_vector(self, key: bytes) -> Floats | None: ...

    def put_vectors(self, vectors: Mapping[bytes, Floats]) -> None: ...


@dataclass(frozen=True, repr=False)
class BackboneFeatures:
    face: Floats | None
    text: Floats | None
    """CLIP's text features. None for the other text encoders, which have no pretrained part."""


def is_photo_only(person: PersonInput) -> bool:
    """Return whether `person` has only a photo. `face` mode can check such a person without a name."""
    return bool(person.photo) and person == PersonInput(photo=person.photo)


class FeatureExtractor:
    """Thread-safe."""

    def __init__(
        self, backbones: BackboneSpec, bundle_directory: Path, cache: FeatureStore | None = None
    ) -> None:
        self._backbones, self._cache = backbones, cache
        self._embed_photos = _build_photo_embedder(backbones, bundle_directory)

    def extract_features(self, people: Sequence[PersonInput]) -> list[BackboneFeatures | FedidError]:
        batches = (
            people[start : start + EXTRACTION_BATCH_SIZE]
            for start in range(0, len(people), EXTRACTION_BATCH_SIZE)
        )
        return [features for batch in batches for features in self._extract_batch(batch)]

    def _extract_batch(self, people: Sequence[PersonInput]) -> list[BackboneFeatures | FedidError]:
        photos = [person.photo for person in people if person.photo]
        faces = self._embed_with_cache(self._backbones.face_version, photos, self._embed_photos)
        results: list[BackboneFeatures | FedidError] = []
        for person, text in zip(people, self._extract_text_features(people), strict=True):
            face = faces.get(person.photo)
            if isinstance(text, FedidError):
                results.append(text)
            else:
                results.append(face if isinstance(face, FedidError) else BackboneFeatures(face, text))
        return results

    def _extract_text_features(self, people: Sequence[PersonInput]) -> list[Floats | FedidError | None]:
        if self._backbones.text != "clip":
            return [None] * len(people)
        prompts = [
            None if is_photo_only(person) else call_or_return_error(_build_prompt_bytes, person)
            for person in people
        ]
        valid_prompts = [text for text in prompts if isinstance(text, bytes)]
        vectors = self._embed_with_cache(self._backbones.text_version, valid_prompts, _embed_prompts)
        return [vectors[text] if isinstance(text, bytes) else text for text in prompts]

    def _embed_with_cache(
        self, encoder_version: str, inputs: list[bytes], embed: _EmbedFunction
    ) -> dict[bytes, Floats | FedidError]:
        """Embed, in one batch, each distinct input that the cache lacks."""
        cache, distinct = self._cache, list(dict.fromkeys(inputs))
        cached = (
            {content: cache.get_vector(cache.compute_key(encoder_version, content)) for content in distinct}
            if cache
            else {}
        )
        pending = [content for content in distinct if cached.get(content) is None]
        computed = dict(zip(pending, embed(pending), strict=True)) if pending else {}
        if cache and (
            vectors := {key: value for key, value in computed.items() if not isinstance(value, FedidError)}
        ):
            cache.put_vectors(
                {cache.compute_key(encoder_version, content): vector for content, vector in vectors.items()}
            )
        return {content: vector for content, vector in cached.items() if vector is not None} | computed


def call_or_return_error(function: Callable[[T], R], item: T) -> R | FedidError:
    """Call `function`, and return a `FedidError` instead of raising it, so that the batch can continue."""
    try:
        return function(item)
    except FedidError as error:
        return error.with_traceback(None)


@functools.cache
def _load_clip_model() -> "ClipModel":
    from fedid_models.encoding.clip import ClipModel

    return ClipModel()


def _build_prompt_bytes(person: PersonInput) -> bytes:
    # The import is deferred because it loads the n-gram encoder, which the default bundle doesn't use.
    from fedid_models.encoding.clip_prompt import build_clip_prompt

    return build_clip_prompt(person).encode(errors="replace")


def _embed_prompts(prompts: list[bytes]) -> list[Floats | FedidError]:
    return list(_load_clip_model().embed_prompts([text.decode() for text in prompts]))


def _build_photo_embedder(backbones: BackboneSpec, bundle_directory: Path) -> _EmbedFunction:
    if backbones.face.kind != "clip":
        model = load_face_model(backbones.face, bundle_directory)

        def embed_photo(photo: bytes) -> Floats:
            return np.asarray(model.embed_photo(photo), float)

        return lambda photos: parallel_map(lambda photo: call_or_return_error(embed_photo, photo), photos)
    from fedid_models.face.detection.hog import HogDetector

    clip, detector = _load_clip_model(), HogDetector()

    def embed_photos_with_clip(photos: list[bytes]) -> list[Floats | FedidError]:
        faces = [call_or_return_error(detector.detect_subject, photo) for photo in photos]
        usable = [face for face in faces if not isinstance(face, FedidError)]
        vectors = iter(clip.embed_faces(usable) if usable else ())
        return [face if isinstance(face, FedidError) else next(vectors) for face in faces]

    return embed_photos_with_clip
