"""One person's vectors, ready to be encrypted."""

from dataclasses import dataclass

from fedid_core.rules.schema import PersonField, Templates, get_database_name


@dataclass(frozen=True, repr=False)
class PersonEncoding:
    record: Templates
    """The vectors to store, by plane name."""
    probe: Templates
    """The vectors to query with, by score name."""
    missing_fields: frozenset[PersonField] = frozenset()


@dataclass(frozen=True, repr=False)
class ModalityEncodings:
    """The separate encodings of a person's photo and of their details.

    If both have a vector with the same name, they fill different coordinates of it. Every score is therefore
    the face score plus the details score, and any face can be combined with any details without re-encoding.
    """

    face: PersonEncoding | None
    details: PersonEncoding | None

    def merge_modalities(self) -> PersonEncoding:
        """Merge the encodings. Fused planes, and their scores of the same name, need both modalities."""
        if self.face and self.details:
            record = _add_templates(self.face.record, self.details.record)
            return PersonEncoding(
                record, _add_templates(self.face.probe, self.details.probe), self.details.missing_fields
            )
        encoding = self.face or self.details
        assert encoding
        missing_fields = (
            encoding.missing_fields | {PersonField.FACE}
            if self.details
            else set(PersonField) - {PersonField.FACE}
        )
        return PersonEncoding(
            _remove_fused_planes(encoding.record),
            _remove_fused_planes(encoding.probe),
            frozenset(missing_fields),
        )


def _add_templates(first: Templates, second: Templates) -> Templates:
    return {**first, **{name: first.get(name, 0) + vector for name, vector in second.items()}}


def _remove_fused_planes(vectors: Templates) -> Templates:
    return {name: vector for name, vector in vectors.items() if get_database_name(name) != "fused"}
