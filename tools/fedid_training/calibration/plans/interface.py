"""The interface of a calibration planner. Adding a mode takes one more entry in a planner's plans."""

from typing import Protocol

from fedid_core.rules.schema import FieldGrade, Mode
from fedid_models.bundles.manifest import BundleManifest
from fedid_models.schemes.interface import TemplateScheme
from fedid_models.schemes.per_field import PerFieldScheme
from fedid_models.schemes.single_vector import SingleVectorScheme
from fedid_training.calibration.objectives import CalibrationGoals, CalibrationPlan
from fedid_training.calibration.plans.per_field import PerFieldPlanner
from fedid_training.calibration.plans.single_vector import SingleVectorPlanner


class CalibrationPlanner(Protocol):
    def build_calibration_plans(
        self, manifest: BundleManifest, goals: CalibrationGoals
    ) -> dict[Mode, CalibrationPlan]: ...

    def build_grades(self, goals: CalibrationGoals) -> tuple[FieldGrade, ...]: ...


def create_planner(scheme: TemplateScheme) -> CalibrationPlanner:
    if isinstance(scheme, PerFieldScheme):
        return PerFieldPlanner(scheme)
    if isinstance(scheme, SingleVectorScheme):
        return SingleVectorPlanner(scheme)
    raise TypeError(f"scheme is a {type(scheme).__name__}, which has no calibration planner")
