"""`fedid calibrate`: sets the rule of every mode, and reports the measurements behind it."""

from pydantic import BaseModel

from fedid_core.rules.conditions import Condition
from fedid_core.rules.schema import MatchRules, Mode
from fedid_models.bundles.bundle import EncoderModel
from fedid_models.encoding.encoder import PersonEncoder
from fedid_models.schemes.interface import FACE_SCORE
from fedid_training.calibration.objectives import CalibrationGoals, ErrorRateTargets
from fedid_training.calibration.plans.interface import create_planner
from fedid_training.calibration.populations import PopulationEstimator
from fedid_training.calibration.term_builders import build_threshold_term, get_score_ranges
from fedid_training.calibration.thresholds import ThresholdSolver, round_condition
from fedid_training.encoded_dataset import EncodedDataset
from fedid_training.progress import ProgressTracker, ignore_progress


class ModeCalibrationReport(BaseModel):
    verify_fnmr: float
    search_fnir: dict[int, float]
    """The miss rate for each gallery size, up to the largest that the rule allows."""
    extrapolated: list[int]
    """The gallery sizes that exceed the number of records in the calibration gallery."""


class CalibrationReport(BaseModel):
    targets: ErrorRateTargets
    face_gate: float
    close_face: float
    impostor_pairs: dict[str, int]
    genuine_pairs: dict[str, int]
    note: str = "A rate rarer than 20 in the impostor pairs is extrapolated, from a fitted exponential tail."
    modes: dict[Mode, ModeCalibrationReport]


def calibrate_rules(
    model: EncoderModel,
    encoder: PersonEncoder,
    gallery: EncodedDataset,
    probes: EncodedDataset,
    targets: ErrorRateTargets,
    family_count: int,
    track_progress: ProgressTracker = ignore_progress,
) -> tuple[MatchRules, CalibrationReport]:
    populations = PopulationEstimator(encoder, gallery, probes, family_count, track_progress)
    rates = (targets.stolen_details_fmr, targets.close_face_rate)
    goals = CalibrationGoals(
        targets,
        *(populations.nonmated_face_distribution.find_threshold(rate / targets.safety) for rate in rates),
    )
    planner = create_planner(model.scheme)
    plans = planner.build_calibration_plans(model.manifest, goals)
    populations.measure_nonmated_details(
        [
            family.details_condition
            for plan in plans.values()
            for family in plan.families
            if family.details_condition
        ]
    )

    solver, rules, mode_reports = (
        ThresholdSolver(populations, get_score_ranges(model.scores), targets),
        {},
        {},
    )
    for mode in track_progress(list(plans), "Setting thresholds"):
        rules[mode], verify_point, search_points = solver.solve_rule(mode, plans[mode])
        measured_size = len(gallery.select_rows_with_photos() if mode.needs_photo else gallery)
        mode_reports[mode] = ModeCalibrationReport(
            verify_fnmr=round(verify_point.miss_rate, 4),
            search_fnir={size: round(point.miss_rate, 4) for size, point in search_points.items()},
            extrapolated=[size for size in search_points if size > measured_size],
        )
    same_face_threshold = populations.nonmated_face_distribution.find_threshold(
        targets.face_change_fmr / targets.safety
    )
    grades = [
        grade.model_copy(update={"condition": round_condition(grade.condition)})
        for grade in planner.build_grades(goals)
    ]
    return (
        MatchRules(
            encoder_digest=model.digest,
            planes=model.planes,
            scores=model.scores,
            modes=rules,
            grades=tuple(grades),
            same_face=round_condition(
                Condition.from_comparisons(
                    [build_threshold_term({FACE_SCORE: 1.0}, same_face_threshold, model.scores)]
                )
            ),
        ),
        CalibrationReport(
            targets=targets,
            face_gate=goals.face_gate_threshold,
            close_face=goals.close_face_threshold,
            impostor_pairs=populations.impostor_pair_counts,
            genuine_pairs=populations.genuine_pair_counts,
            modes=mode_reports,
        ),
    )
