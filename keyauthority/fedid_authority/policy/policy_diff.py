"""Compares the permissions of two policies, regardless of how their grants are arranged. Does no I/O."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import NamedTuple, TypeVar

from fedid_authority.trust.policy import RECHECK, SELF, AccessRequest, Grant, Policy, Quotas
from fedid_core.rules.schema import Mode

NameTuple = tuple[str, ...]
CheckFlags = frozenset[str]
"""The options of a check that need more than a mode and a purpose: review, findings, or no consent."""

_REVIEW, _FINDINGS, _NO_CONSENT = _CHECK_FLAGS = ("review", "findings", "no consent reference")
_FLAG_COMBINATIONS = [
    frozenset(flags) for size in range(len(_CHECK_FLAGS) + 1) for flags in combinations(_CHECK_FLAGS, size)
]

_CASE_MESSAGE_TERMS = {"verify": "when disputed or replied to", "identify": "when replied to"}

_Key = TypeVar("_Key", bound=Hashable)


class _PermissionGroup(NamedTuple):
    operations: NameTuple
    modes: NameTuple
    purposes: NameTuple
    terms: str


@dataclass(frozen=True)
class PermissionSet:
    """The Cartesian product of the name tuples. The field names are keys of `policy check --json`."""

    callers: NameTuple
    targets: NameTuple
    operations: NameTuple
    modes: NameTuple
    purposes: NameTuple
    terms: str
    """A description of the check flags that these permissions apply to. It may be empty."""


@dataclass(frozen=True)
class PolicyDiff:
    newly_allowed: list[PermissionSet]
    newly_denied: list[PermissionSet]
    other: list[str]
    """Descriptions of the changes to `agencies`, `record_history` and the quotas."""


def compare_policies(live_policy: Policy, proposed_policy: Policy) -> PolicyDiff:
    return PolicyDiff(
        _subtract_permissions(proposed_policy, live_policy),
        _subtract_permissions(live_policy, proposed_policy),
        list(_describe_other_changes(live_policy, proposed_policy)),
    )


def is_more_permissive(policy: Policy, baseline: Policy) -> bool:
    """Return whether `policy` has any agency, permission, record history or quota beyond `baseline`."""
    return bool(
        set(policy.agencies) - set(baseline.agencies)
        or set(policy.record_history) - set(baseline.record_history)
        or _subtract_permissions(policy, baseline)
        or any(
            limit > getattr(baseline.get_quotas(agency), quota)
            for agency in policy.agencies
            for quota, limit in policy.get_quotas(agency)
        )
    )


def _subtract_permissions(policy: Policy, baseline: Policy) -> list[PermissionSet]:
    """Return the permissions that `policy` grants and `baseline` does not.

    Many (caller, target) pairs have equivalent grants, so the difference is cached by the grants' terms.
    """
    difference_cache: dict[tuple[frozenset[str], frozenset[str]], list[_PermissionGroup]] = {}
    terms = {
        id(grant): grant.model_dump_json(exclude={"callers", "targets"})
        for grant in (*policy.allow, *baseline.allow)
    }
    targets: dict[_PermissionGroup, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    agencies = sorted(set(policy.agencies))
    for caller in agencies:
        grants_by_policy = [
            [grant for grant in source.allow if caller in grant.callers] for source in (policy, baseline)
        ]
        for target in agencies:
            policy_grants, baseline_grants = (
                [grant for grant in grants if grant.matches_agencies(caller, target)]
                for grants in grants_by_policy
            )
            key = (
                frozenset(terms[id(grant)] for grant in policy_grants),
                frozenset(terms[id(grant)] for grant in baseline_grants),
            )
            if key not in difference_cache:
                changed_grants = [grant for grant in policy_grants if terms[id(grant)] not in key[1]]
                difference_cache[key] = _merge_permissions(
                    _list_added_permissions(caller, changed_grants, baseline_grants)
                )
            for group in difference_cache[key]:
                targets[group][caller].append(target)
    return [
        PermissionSet(callers, target_names, *group)
        for group, by_caller in targets.items()
        for target_names, callers in _group_by_key(
            ((SELF,) if target_names == [caller] else tuple(target_names), caller)
            for caller, target_names in by_caller.items()
        )
    ]


def _list_added_permissions(
    caller: str, changed_grants: Sequence[Grant], baseline_grants: Sequence[Grant]
) -> Iterator[NameTuple]:
    """Yield (operation, mode, purpose, terms) wherever `changed_grants` allow more than `baseline_grants`."""
    combinations_to_test = {
        combination
        for grant in changed_grants
        for combination in product(grant.operations, grant.modes, grant.purposes)
    }
    for operation, mode, purpose in sorted(combinations_to_test):
        new_flag_sets, old_flag_sets = (
            _list_allowed_flags(grants, caller, operation, mode, purpose)
            for grants in (changed_grants, baseline_grants)
        )
        if new_flag_sets - old_flag_sets:
            yield (
                operation,
                mode.value,
                purpose,
                _describe_minimal_flags(new_flag_sets - old_flag_sets)
                if old_flag_sets
                else _describe_maximal_flags(new_flag_sets),
            )
        access = AccessRequest(caller, operation, mode, purpose)
        if (
            operation in _CASE_MESSAGE_TERMS
            and any(grant.allows_case_messages(access) for grant in changed_grants)
            and not any(grant.allows_case_messages(access) for grant in baseline_grants)
        ):
            yield operation, mode.value, purpose, f"{_CASE_MESSAGE_TERMS[operation]} (case_messages)"


def _list_allowed_flags(
    grants: Sequence[Grant], caller: str, operation: str, mode: Mode, purpose: str
) -> set[CheckFlags]:
    operation_grants = [grant for grant in grants if operation in grant.operations]
    allowed_flag_sets = set()
    for flags in _FLAG_COMBINATIONS:
        request = AccessRequest(
            caller,
            operation,
            mode,
            purpose,
            _NO_CONSENT not in flags,
            _REVIEW in flags,
            _FINDINGS in flags,
        )
        is_valid_request = (operation == "verify" or not request.findings) and (
            operation != RECHECK or not request.review
        )
        if is_valid_request and any(not grant.list_denied_fields(request) for grant in operation_grants):
            allowed_flag_sets.add(flags)
    return allowed_flag_sets


def _describe_minimal_flags(added_flag_sets: set[CheckFlags]) -> str:
    """Describe the smallest newly allowed flag sets, for a check that both policies allow in some form."""
    minimal_flag_sets = (
        flags for flags in added_flag_sets if not any(other < flags for other in added_flag_sets)
    )
    return "when asked " + " or ".join(sorted(f"with {_format_flags(flags)}" for flags in minimal_flag_sets))


def _describe_maximal_flags(allowed_flag_sets: set[CheckFlags]) -> str:
    """Describe the largest allowed flag sets, for a check that only one of the policies allows."""
    descriptions = []
    for flags in allowed_flag_sets:
        if not any(flags < other for other in allowed_flag_sets):
            extra_outputs = _format_flags(flags - {_NO_CONSENT})
            parts = [
                "" if _NO_CONSENT in flags else "given consent",
                extra_outputs and f"even with {extra_outputs}",
            ]
            descriptions.append(", ".join(filter(None, parts)))
    return (
        "; or ".join(description or "plainly" for description in sorted(descriptions))
        if any(descriptions)
        else ""
    )


def _format_flags(flags: CheckFlags) -> str:
    return " and ".join(flag for flag in _CHECK_FLAGS if flag in flags)


def _merge_permissions(added_permissions: Iterable[NameTuple]) -> list[_PermissionGroup]:
    by_mode = _group_by_key(
        ((operation, mode, terms), purpose) for operation, mode, purpose, terms in added_permissions
    )
    by_operation = _group_by_key(
        ((operation, purposes, terms), mode) for (operation, mode, terms), purposes in by_mode
    )
    merged = _group_by_key(
        ((modes, purposes, terms), operation) for (operation, purposes, terms), modes in by_operation
    )
    return [_PermissionGroup(operations, *rest) for rest, operations in merged]


def _group_by_key(pairs: Iterable[tuple[_Key, str]]) -> list[tuple[_Key, NameTuple]]:
    groups = defaultdict(list)
    for key, name in pairs:
        groups[key].append(name)
    return [(key, tuple(names)) for key, names in groups.items()]


def _describe_other_changes(live_policy: Policy, proposed_policy: Policy) -> Iterator[str]:
    for name in ("agencies", "record_history"):
        old_names, new_names = (set(getattr(policy, name)) for policy in (live_policy, proposed_policy))
        for verb, names in (("Added to", new_names - old_names), ("Removed from", old_names - new_names)):
            if names:
                yield f"{verb} {name}: {', '.join(sorted(names))}."
    common_agencies = sorted(set(live_policy.agencies) & set(proposed_policy.agencies))
    for quota in Quotas.model_fields:
        limits = (
            (
                tuple(getattr(policy.get_quotas(agency), quota) for policy in (live_policy, proposed_policy)),
                agency,
            )
            for agency in common_agencies
        )
        for (old_limit, new_limit), agencies in _group_by_key(limits):
            if old_limit != new_limit:
                yield (
                    f"The quota of {quota} goes from {old_limit:,} to {new_limit:,} "
                    f"for {', '.join(agencies)}."
                )
