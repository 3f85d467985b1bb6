"""The text that `fedid policy check` prints for a comparison of policies, and for one check."""

from collections.abc import Iterator

from fedid_authority.policy.explanation import PolicyExplanation
from fedid_authority.policy.policy_diff import PermissionSet, PolicyDiff

_DENIED_FIELD_DESCRIPTIONS = {
    "mode": "doesn't list the mode",
    "purpose": "doesn't list the purpose",
    "review": "lacks review = true",
    "findings": "lacks findings = true",
    "consent_reference": "has consent_required = true",
}


def format_explanation(explanation: PolicyExplanation) -> Iterator[str]:
    if explanation.allowed:
        yield f"Allowed at {', '.join(explanation.agencies)}."
    else:
        yield f"Refused: {explanation.message} [{explanation.reason}]"
    if not explanation.grants:
        yield "  No grant has this caller, this operation and this agency together."
    for evaluation in explanation.grants:
        description = ", ".join(_DENIED_FIELD_DESCRIPTIONS[field] for field in evaluation.lacks)
        yield f"  At {evaluation.agency}, allow.{evaluation.grant} {description or 'allows it'}."


def format_diff(diff: PolicyDiff) -> Iterator[str]:
    sections = {"Newly allowed": diff.newly_allowed, "Newly denied": diff.newly_denied}
    for heading, permission_sets in sections.items():
        yield f"{heading}:" if permission_sets else f"{heading}: nothing."
        for permissions in permission_sets:
            yield from _format_permission_set(permissions)
    yield from diff.other


def _format_permission_set(permissions: PermissionSet) -> Iterator[str]:
    callers, operations, targets = map(
        ", ".join, (permissions.callers, permissions.operations, permissions.targets)
    )
    yield f"  {callers}: {operations} at {targets}{permissions.terms and ', '}{permissions.terms}"
    yield f"    in {', '.join(permissions.modes)}; for {', '.join(permissions.purposes)}"
