"""The schema of `rules.json`: the planes, scores and rules that define a match for a bundle.

A record has a 128-dimensional vector for each *plane*, and a probe has one for each *score*. A score is the
inner product of the probe's vector with the record's vector in that score's plane. Several scores may read
one plane. Every score is 0 against an empty slot, so a score of 0 must never match.
"""

import hashlib
from collections.abc import Iterator, Mapping
from enum import Enum
from typing import Annotated, Any

import numpy as np
from pydantic import Field, model_validator

from fedid.errors import FedidError, Reason
from fedid_core.comparator import Floats, Interval
from fedid_core.rules import legacy_format
from fedid_core.rules.conditions import NO_PHOTO, Condition, FrozenModel

FORMAT = 3
DIMENSIONS = 128
MAX_SCORES = 16
DATABASES = ("biometric", "biographic", "fused")
FAMILY_NAME_SCORE = "family_name"
"""A Verify that confirms a name must test this score, which measures only the family name."""

Plane = Annotated[str, Field(pattern=rf"^({'|'.join(DATABASES)})(_[a-z]+)?$")]
"""The name of one ciphertext of a tile. It starts with the name of the database that stores it."""

Templates = Mapping[str, Floats]
"""One person's vectors, keyed by plane for a record and by score for a probe. An absent vector is zero."""


def get_database_name(plane: Plane) -> str:
    return plane.partition("_")[0]


class Mode(str, Enum):
    SCORE = "score"
    FEATURE = "feature"
    FACE = "face"
    BIOGRAPHIC = "biographic"
    ALIAS = "alias"
    IMPOSTOR = "impostor"

    @property
    def is_lead(self) -> bool:
        """Whether a match means that the record conflicts with the person, and not that it is theirs."""
        return self in (Mode.ALIAS, Mode.IMPOSTOR)

    @property
    def needs_photo(self) -> bool:
        return self is not Mode.BIOGRAPHIC

    @property
    def needs_name(self) -> bool:
        return self is not Mode.FACE


class PersonField(str, Enum):
    FACE = "face"
    NAME = "name"
    BIRTH_DATE = "birth_date"
    ADDRESS = "address"
    GIVEN_NAME = "given_name"
    FAMILY_NAME = "family_name"


class Finding(str, Enum):
    AGREES = "agrees"
    CLOSE = "close"
    DIFFERS = "differs"
    MISSING = "missing"


class ScoreDefinition(FrozenModel):
    plane: Plane
    range: Interval
    """The minimum and maximum that the encoders can produce, by construction."""


class MatchCriteria(FrozenModel):
    match: Condition
    review: Condition | None = None
    """Selects non-matches for human review. If it uses `NO_PHOTO`, it covers records without a photo."""


class ThresholdTier(MatchCriteria):
    """The criteria for searches of at most `up_to` records."""

    up_to: int = Field(gt=0)


class ModeRule(FrozenModel):
    """One mode's criteria."""

    ranking: dict[str, float]
    """The weights of the combined score on which the paper's table and the ranks are measured."""
    verify: MatchCriteria
    """The criteria against one record. Verify still refuses lead modes, because it confirms identities."""
    search: tuple[ThresholdTier, ...]
    """In ascending order of `up_to`. The last tier bounds the number of records that can be searched."""

    def get_tier(self, record_count: int) -> ThresholdTier:
        for tier in self.search:
            if record_count <= tier.up_to:
                return tier
        max_record_count = self.search[-1].up_to if self.search else 0
        raise FedidError(
            Reason.GALLERY_TOO_LARGE,
            f"This mode is calibrated for at most {max_record_count:,} records, and the search covers more. "
            "Search fewer agencies, use another mode or install a stronger bundle.",
            field="mode",
        )


class FieldGrade(FrozenModel):
    """A field's finding is that of its first grade whose condition holds, or else "differs"."""

    field: PersonField
    finding: Finding
    condition: Condition


class MatchRules(FrozenModel):
    """The part of a bundle that the key authority needs: its `rules.json`."""

    format: int = Field(default=FORMAT, le=FORMAT)
    encoder_digest: str
    """Identifies the encoders. Templates made under different digests are never compared."""
    planes: tuple[Plane, ...]
    """In the order of a tile's ciphertexts."""
    scores: dict[str, ScoreDefinition] = Field(max_length=MAX_SCORES)
    """In the order of a probe's ciphertexts. A check sends only those that its conditions use."""
    modes: dict[Mode, ModeRule]
    grades: tuple[FieldGrade, ...] = ()
    """For findings. Empty if the bundle can't tell the fields apart."""
    same_face: Condition | None = None
    """A record's new photo must satisfy this against the old one, unless the agency allows a face change."""

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(self.model_dump_json().encode()).digest()

    @property
    def unverifiable_modes(self) -> list[Mode]:
        """The modes in which Verify would confirm a name without testing the family name."""
        return [
            mode
            for mode, rule in self.modes.items()
            if mode.needs_name and not mode.is_lead and FAMILY_NAME_SCORE not in rule.verify.match.score_names
        ]

    def compute_scores(self, probe: Templates, record: Templates) -> dict[str, float]:
        """Compute every score of one pair in plaintext, with `NO_PHOTO` set to 0."""
        zero = np.zeros(DIMENSIONS)
        pairs = {
            name: (probe.get(name, zero), record.get(score.plane, zero))
            for name, score in self.scores.items()
        }
        return {NO_PHOTO: 0.0} | {name: float(left @ right) for name, (left, right) in pairs.items()}

    @model_validator(mode="before")
    @classmethod
    def _migrate_legacy_format(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and "score_ranges" in fields:
            return legacy_format.migrate_format_1(fields) | {"format": FORMAT}
        return fields

    @model_validator(mode="after")
    def _validate_rules(self) -> "MatchRules":
        databases = set(map(get_database_name, self.planes))
        if databases != set(DATABASES) or len(set(self.planes)) < len(self.planes):
            raise ValueError(
                f"every database needs a plane, and plane names must be unique; planes is {list(self.planes)}"
            )
        if NO_PHOTO in self.scores or not {score.plane for score in self.scores.values()} <= set(self.planes):
            raise ValueError(f"every score must read a declared plane, and none may be named {NO_PHOTO}")
        if Mode.SCORE not in self.modes:
            raise ValueError("the default mode, score, needs a rule")
        for mode, rule in self.modes.items():
            sizes = [tier.up_to for tier in rule.search]
            if sizes != sorted(set(sizes)):
                raise ValueError(f"{mode.value}: up_to must be strictly increasing, and is {sizes}")
            if any(NO_PHOTO in criteria.match.score_names for criteria in (rule.verify, *rule.search)):
                raise ValueError(f"{mode.value}: only a review condition may use the score {NO_PHOTO}")
            # Any number of records may lack a photo. Each would pass one of the two comparisons, and the
            # small residual outputs of the other comparison would accumulate.
            if any(
                tier.review and NO_PHOTO in tier.review.score_names and tier.review.comparisons[1:]
                for tier in rule.search
            ):
                raise ValueError(f"{mode.value}: a search's review of missing photos must be one comparison")
        ranges = {NO_PHOTO: (0.0, 1.0)} | {name: score.range for name, score in self.scores.items()}
        for owner, condition in self._iterate_conditions():
            try:
                condition.check_range(ranges)
            except ValueError as error:
                raise ValueError(f"{owner}: {error}") from None
        return self

    def _iterate_conditions(self) -> Iterator[tuple[str, Condition]]:
        for mode, rule in self.modes.items():
            for criteria in (rule.verify, *rule.search):
                yield from (
                    (mode.value, condition) for condition in (criteria.match, criteria.review) if condition
                )
        yield from ((grade.field.value, grade.condition) for grade in self.grades)
        if self.same_face:
            yield "same_face", self.same_face
