"""The inputs of calibration: candidate conditions, and the error rates that they must meet."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum

from fedid_core.rules.conditions import Condition


class FacePairKind(Enum):
    """How a probe's face relates to the record's."""

    MATED = "another photo of the same person"
    ENROLLED_PHOTO = "the enrolled photo itself"
    NONMATED = "a stranger from the same cohort of like faces"
    NO_PHOTO = "the record has no photo"


class DetailsPairKind(str, Enum):
    """How a probe's details relate to the record's."""

    GENUINE = "genuine"
    """The same person's details, as they appear in the probe table."""
    NONMATED = "stranger"
    COPIED = "copied"
    RETYPED = "retyped"
    NEW_FAMILY_NAME = "new_family_name"
    """A married or invented family name. Search should match it, and Verify must reject it."""
    FALSE_NAME = "false_name"
    FALSE_GIVEN_NAME = "false_given_name"
    GIVEN_NAME_ALONE = "given_name_alone"
    FALSE_BIRTH_DATE = "false_birth_date"
    FALSE_ADDRESS = "false_address"
    BIRTH_DATE_TYPO = "birth_date_slip"
    NAMESAKE = "namesake"
    SPOUSE = "spouse"
    TWIN = "twin"
    PARENT = "parent"


RELATIVE_KINDS = (
    DetailsPairKind.NAMESAKE,
    DetailsPairKind.SPOUSE,
    DetailsPairKind.TWIN,
    DetailsPairKind.PARENT,
)


@dataclass(frozen=True)
class ErrorRateTargets:
    verify_fmr: float = 1e-4
    search_fpir: float = 1e-3
    stolen_details_fmr: float = 1e-3
    false_details_fmr: float = 1e-2
    """For the enrolled face with a false name, family name or birth date, or with a typo in the date."""
    kin_fmr: float = 1e-2
    """For relatives in `biographic` mode. In the other modes, the face comparison rejects them."""
    double_fmr: float = 0.05
    """For a matching face with unrelated details, so that a face alone is neither a match nor a review."""
    review_rate: float = 1e-2
    """The fraction of non-mated checks that go to review."""
    stolen_details_review_rate: float = 0.04
    close_face_rate: float = 0.02
    """The fraction of non-mated faces from the same cohort whose finding is not "differs"."""
    lead_rate: float = 1e-2
    """The fraction of honest people's searches that give a lead, in `alias` and in `impostor`."""
    face_change_fmr: float = 1e-2
    """The fraction of non-mated photos that could replace a record's photo without being detected."""
    safety: float = 2.0
    """Each target is divided by this, because production data will differ from the calibration data."""


@dataclass(frozen=True)
class CalibrationGoals:
    targets: ErrorRateTargets
    face_gate_threshold: float
    """The face score that limits the match rate of stolen details to `targets.stolen_details_fmr`."""
    close_face_threshold: float
    """The face score below which the finding is "differs"."""


@dataclass(frozen=True)
class ErrorRateConstraint:
    face_kind: FacePairKind
    details_kind: DetailsPairKind
    max_rate: float
    """The maximum fraction of such pairs that may pass."""


@dataclass(frozen=True)
class ConditionFamily:
    """A family of conditions, which get stricter as one threshold rises."""

    build_condition: Callable[[float], Condition]
    details_condition: Condition | None
    """The details part of the condition. The tail of non-mated scores is fitted to its margin."""
    threshold_range: tuple[float, float] = (0.0, 0.0)
    """The lowest and the highest threshold to try."""

    @classmethod
    def from_condition(cls, condition: Condition, details_condition: Condition) -> "ConditionFamily":
        return cls(lambda _: condition, details_condition)


@dataclass(frozen=True)
class CalibrationObjective:
    """Calibration selects the family and threshold with the fewest misses that meet all `constraints`."""

    families: Sequence[ConditionFamily]
    constraints: Sequence[ErrorRateConstraint]
    max_search_fpir: float = 1.0
    """The maximum fraction of non-mated searches that may match, at each gallery size."""
    positive_kinds: tuple[FacePairKind, DetailsPairKind] = (FacePairKind.MATED, DetailsPairKind.GENUINE)
    extra_positive_weights: Sequence[tuple[DetailsPairKind, float]] = ()
    """Kinds of details that a table may have too few of, each with the weight of its miss rate."""
    max_gallery_size: float = math.inf
    """The largest gallery to calibrate for."""


@dataclass(frozen=True)
class CalibrationPlan:
    """The ranking weights and the calibration objectives of one mode."""

    ranking_weights: dict[str, float]
    verify: CalibrationObjective
    search: CalibrationObjective
    verify_review: CalibrationObjective | None = None
    search_review: CalibrationObjective | None = None

    @property
    def families(self) -> list[ConditionFamily]:
        objectives = (self.verify, self.search, self.verify_review, self.search_review)
        return [family for objective in objectives if objective for family in objective.families]


def build_nonmated_constraint(targets: ErrorRateTargets) -> ErrorRateConstraint:
    return ErrorRateConstraint(FacePairKind.NONMATED, DetailsPairKind.NONMATED, targets.verify_fmr)


def build_stolen_details_constraint(targets: ErrorRateTargets) -> ErrorRateConstraint:
    return ErrorRateConstraint(FacePairKind.NONMATED, DetailsPairKind.COPIED, targets.stolen_details_fmr)


def build_lookalike_constraint(targets: ErrorRateTargets) -> ErrorRateConstraint:
    return ErrorRateConstraint(FacePairKind.MATED, DetailsPairKind.NONMATED, targets.double_fmr)


def build_false_details_constraints(targets: ErrorRateTargets) -> list[ErrorRateConstraint]:
    """Return the constraints on false claims. They use the enrolled photo, so that the face always passes."""
    kinds = (
        DetailsPairKind.FALSE_NAME,
        DetailsPairKind.NEW_FAMILY_NAME,
        DetailsPairKind.FALSE_BIRTH_DATE,
        DetailsPairKind.BIRTH_DATE_TYPO,
    )
    return [
        ErrorRateConstraint(FacePairKind.ENROLLED_PHOTO, kind, targets.false_details_fmr) for kind in kinds
    ]


def build_relative_constraints(targets: ErrorRateTargets) -> list[ErrorRateConstraint]:
    return [ErrorRateConstraint(FacePairKind.NONMATED, kind, targets.kin_fmr) for kind in RELATIVE_KINDS]
