"""Explains why a policy allows or denies one check. Does no I/O."""

from collections.abc import Sequence
from dataclasses import dataclass

from fedid.errors import FedidError, Reason
from fedid_authority.trust.policy import AccessRequest, Policy


@dataclass(frozen=True)
class GrantEvaluation:
    """The result of evaluating one grant against the check, for one target agency."""

    agency: str
    grant: int
    """The zero-based index among the [[allow]] tables, as in the errors for an invalid policy file."""
    lacks: list[str]
    """The request's fields that the grant denies. The name is a key of `policy check --json`."""


@dataclass(frozen=True)
class PolicyExplanation:
    allowed: bool
    agencies: list[str]
    grants: list[GrantEvaluation]
    reason: str = ""
    message: str = ""
    """The error message that the caller would receive."""


def explain_decision(
    policy: Policy, permission: AccessRequest, requested_agencies: Sequence[str]
) -> PolicyExplanation:
    """If `requested_agencies` is empty, the check targets every agency at which the policy allows it."""
    if permission.caller not in policy.agencies:
        return PolicyExplanation(
            False, [], [], Reason.POLICY_DENIED.name, "The policy doesn't list the caller."
        )
    targets = list(requested_agencies) or [
        agency for agency in policy.agencies if policy.list_matching_grants(permission, agency)
    ]
    evaluations = [
        GrantEvaluation(agency, index, grant.list_denied_fields(permission))
        for agency in targets or policy.agencies
        for index, grant in enumerate(policy.allow)
        if grant.matches_operation(permission, agency)
    ]
    try:
        policy.check_access(permission, targets)
    except FedidError as error:
        allowed_agencies = {evaluation.agency for evaluation in evaluations if not evaluation.lacks}
        denials = [evaluation for evaluation in evaluations if evaluation.agency not in allowed_agencies]
        return PolicyExplanation(False, targets, denials, error.reason.name, error.message)
    return PolicyExplanation(
        True, targets, [evaluation for evaluation in evaluations if not evaluation.lacks]
    )
