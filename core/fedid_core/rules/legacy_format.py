"""Reads a `rules.json` of format 1, where every comparison was one weighted sum above a threshold."""

from typing import Any

from pydantic import BaseModel

from fedid_core.comparator import Interval
from fedid_core.rules.conditions import Condition, Term

_PLANES = ("biometric", "biographic", "fused_first", "fused_second")


class _LegacyTier(BaseModel):
    up_to: int
    thresholds: list[float]


class _LegacyModeRule(BaseModel):
    comparisons: list[dict[str, float]]
    verify: list[float]
    search: list[_LegacyTier]

    def build_condition(self, thresholds: list[float]) -> Condition:
        pairs = zip(self.comparisons, thresholds, strict=True)
        return Condition.from_comparisons(
            *([Term.from_threshold(weights, threshold)] for weights, threshold in pairs)
        )


class _LegacyRules(BaseModel):
    encoder_digest: str
    score_ranges: dict[str, Interval]
    modes: dict[str, _LegacyModeRule]


def migrate_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Convert `fields` to the current format. Each plane had one score, which is named after the plane."""
    legacy_rules = _LegacyRules.model_validate(fields)
    return {
        "encoder_digest": legacy_rules.encoder_digest,
        "planes": _PLANES,
        "scores": {
            plane: {"plane": plane, "range": score_range}
            for plane, score_range in legacy_rules.score_ranges.items()
        },
        "modes": {
            mode: {
                "verify": {"match": rule.build_condition(rule.verify)},
                "search": [
                    {"up_to": tier.up_to, "match": rule.build_condition(tier.thresholds)}
                    for tier in rule.search
                ],
                "ranking": rule.comparisons[0],
            }
            for mode, rule in legacy_rules.modes.items()
        },
    }
