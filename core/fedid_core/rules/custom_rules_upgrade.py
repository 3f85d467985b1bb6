"""Upgrades custom rules that don't test the family name to the built-in rules' criteria for Verify."""

from fedid_core.rules.conditions import Comparison, Condition
from fedid_core.rules.schema import MatchRules, get_database_name


def upgrade_rules(custom_rules: MatchRules, built_in_rules: MatchRules) -> MatchRules:
    """Keep the custom search rules and Verify's face threshold. Both arguments must use the same encoders."""
    modes = dict(custom_rules.modes)
    for mode in custom_rules.unverifiable_modes:
        criteria = built_in_rules.modes[mode].verify
        match = criteria.match
        custom_face, built_in_face = (
            _find_face_comparison(custom_rules, modes[mode].verify.match),
            _find_face_comparison(built_in_rules, match),
        )
        if custom_face and built_in_face:
            match = Condition.from_comparisons(
                *(
                    custom_face if comparison == built_in_face else comparison
                    for comparison in match.comparisons
                )
            )
        modes[mode] = modes[mode].model_copy(update={"verify": criteria.model_copy(update={"match": match})})
    changes = {"modes": modes, "same_face": custom_rules.same_face or built_in_rules.same_face}
    return MatchRules(**dict(built_in_rules) | changes)


def _find_face_comparison(rules: MatchRules, condition: Condition) -> Comparison | None:
    """Return the comparison that reads a biometric score and no biographic score, if there is one."""
    for comparison in condition.comparisons:
        databases = {
            get_database_name(rules.scores[name].plane) for term in comparison for name in term.weights
        }
        if "biometric" in databases and "biographic" not in databases:
            return comparison
    return None
