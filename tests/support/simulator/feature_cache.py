"""Feature extraction that loads each model, and embeds each person, once in a test session."""

from fedid_models.encoding import encoder

_RealExtractor = encoder.FeatureExtractor
_extractors, _features = {}, {}


def install_feature_cache(monkeypatch):
    """Return a list that records every photo that a node embeds, including cache hits."""
    embedded_photos = []

    class CachingExtractor:
        def __init__(self, backbones, *arguments):
            self._model_key, self._arguments = backbones.model_dump_json(), (backbones, *arguments)

        def extract_features(self, people):
            embedded_photos.extend(person.photo for person in people if person.photo)
            if self._model_key not in _extractors:
                _extractors[self._model_key] = _RealExtractor(*self._arguments)
            if new_people := [person for person in people if (self._model_key, person) not in _features]:
                results = _extractors[self._model_key].extract_features(new_people)
                _features.update(
                    zip(((self._model_key, person) for person in new_people), results, strict=True)
                )
            return [_features[self._model_key, person] for person in people]

    monkeypatch.setattr(encoder, "FeatureExtractor", CachingExtractor)
    return embedded_photos
