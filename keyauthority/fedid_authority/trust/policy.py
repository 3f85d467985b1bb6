"""The access policy: which agency may run which checks at which agencies. The default is to deny."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator

from fedid.errors import FedidError, Reason
from fedid.v1.authority_pb2 import AuthorizeRequest
from fedid_core import wire
from fedid_core.rules.schema import Mode
from fedid_core.transport.identity import AGENCY_NAME_PATTERN

FORMAT = 3
SELF = "self"
RECHECK = "recheck"
UNLISTED = "(unlisted)"

AgencyName = Annotated[str, Field(pattern=f"^{AGENCY_NAME_PATTERN}$")]
Purpose = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_.-]{0,63}$")]


@dataclass(frozen=True)
class AccessRequest:
    """The permission that a check needs at each of its target agencies."""

    caller: str
    operation: str
    mode: Mode
    purpose: str
    has_consent: bool = False
    review: bool = False
    findings: bool = False

    @classmethod
    def from_request(cls, caller: str, request: AuthorizeRequest) -> "AccessRequest":
        operation, mode = wire.get_operation_name(request.operation), wire.decode_mode(request.mode)
        has_consent = bool(request.consent_reference)
        return cls(caller, operation, mode, request.purpose, has_consent, request.review, request.findings)


class _PolicyModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Grant(_PolicyModel):
    callers: list[AgencyName]
    targets: list[AgencyName]
    """Agencies, or "self" for the caller's own gallery."""
    operations: list[Literal["verify", "search", "identify", "recheck"]]
    """For a recheck, `modes` and `consent_required` apply to the Verify that is rechecked."""
    modes: list[Mode]
    purposes: list[Purpose]
    consent_required: bool = False
    review: bool = False
    findings: bool = False
    """`review` and `findings` each reveal more than one bit per check. Format 1 has neither."""
    case_messages: bool = False
    """Whether the callers may dispute these checks, and the targets may reply. It is new in format 3."""

    def matches_agencies(self, caller: str, target: str) -> bool:
        is_target_listed = target in self.targets or (target == caller and SELF in self.targets)
        return is_target_listed and caller in self.callers

    def matches_operation(self, requested: AccessRequest, target: str) -> bool:
        return requested.operation in self.operations and self.matches_agencies(requested.caller, target)

    def allows_case_messages(self, check: AccessRequest) -> bool:
        """`matches_agencies` tests the check's caller and target."""
        is_covered = (
            check.operation in self.operations and check.mode in self.modes and check.purpose in self.purposes
        )
        return self.case_messages and is_covered

    def list_denied_fields(self, requested: AccessRequest) -> list[str]:
        """Return the request's fields that this grant denies. `matches_operation` tests the other fields."""
        is_allowed_by_field = {
            "mode": requested.mode in self.modes,
            "purpose": requested.purpose in self.purposes,
            "review": self.review or not requested.review,
            "findings": self.findings or not requested.findings,
            "consent_reference": requested.has_consent or not self.consent_required,
        }
        return [field for field, is_allowed in is_allowed_by_field.items() if not is_allowed]


class Quotas(_PolicyModel):
    """Limits over any 24 hours. Repeated checks of one record allow hill climbing towards its template."""

    checks: PositiveInt = 50_000
    verifies_of_one_record: PositiveInt = 100
    rechecks: PositiveInt = 1_000_000
    """Counted in receipts."""


class Policy(_PolicyModel):
    format: int
    agencies: list[AgencyName]
    allow: list[Grant] = []
    quotas: Quotas = Quotas()
    agency_quotas: dict[AgencyName, Quotas] = {}
    record_history: list[AgencyName] = []
    """The agencies that may list who verified one of their records, which reveals who deals with whom."""

    @model_validator(mode="after")
    def _validate_agency_names(self) -> "Policy":
        grant_agencies = {
            name for grant in self.allow for name in (*grant.callers, *set(grant.targets) - {SELF})
        }
        if unknown := (grant_agencies | {*self.agency_quotas, *self.record_history}) - set(self.agencies):
            raise ValueError(f"{sorted(unknown)} are not among the agencies")
        if SELF in self.agencies:
            raise ValueError(f'"{SELF}" can\'t name an agency')
        return self

    def get_quotas(self, agency: str) -> Quotas:
        return self.agency_quotas.get(agency, self.quotas)

    def check_agency_exists(self, agency: str) -> None:
        if agency not in self.agencies:
            message = f"There is no such agency. The federation has: {', '.join(self.agencies)}."
            raise FedidError(Reason.UNKNOWN_AGENCY, message, field="agency")

    def list_matching_grants(self, requested: AccessRequest, target: str) -> list[Grant]:
        """Return the grants that allow the check, ignoring its review, findings and consent fields."""
        operation_grants = (grant for grant in self.allow if grant.matches_operation(requested, target))
        return [
            grant
            for grant in operation_grants
            if requested.mode in grant.modes and requested.purpose in grant.purposes
        ]

    def require_operation_grants(self, requested: AccessRequest, target: str) -> list[Grant]:
        """Return the grants for this operation at this agency, in any mode and for any purpose."""
        self.check_agency_exists(target)
        if grants := [grant for grant in self.allow if grant.matches_operation(requested, target)]:
            return grants
        raise _build_denial_error(requested, f"at {target}.", "agency")

    def check_access(self, requested: AccessRequest, targets: Sequence[str]) -> None:
        """Raise an error that names the first field of the request that no grant allows."""
        for target in targets:
            self._check_grant_fields(
                requested, f"at {target}", self.require_operation_grants(requested, target)
            )
        if not targets:
            operation_grants = [
                grant
                for grant in self.allow
                if any(grant.matches_operation(requested, agency) for agency in self.agencies)
            ]
            if operation_grants:
                self._check_grant_fields(requested, "anywhere", operation_grants)
            raise _build_denial_error(requested, "at any agency that this check could cover.", "agency")

    def check_recheck_purpose(self, caller: str, purpose: str) -> None:
        """Raise an error unless some grant lets `caller` recheck for `purpose`."""
        grants = [grant for grant in self.allow if RECHECK in grant.operations and caller in grant.callers]
        purposes = sorted({name for grant in grants for name in grant.purposes})
        if purpose not in purposes:
            detail = (
                f"for this purpose. Its purposes are: {', '.join(purposes)}" if grants else "at any agency"
            )
            message = f"The policy doesn't let {caller} recheck {detail}."
            raise FedidError(Reason.POLICY_DENIED, message, "purpose" if grants else "agency")

    @staticmethod
    def _check_grant_fields(requested: AccessRequest, target_description: str, grants: list[Grant]) -> None:
        def filter_grants(field: str) -> list[Grant]:
            return [grant for grant in grants if field not in grant.list_denied_fields(requested)]

        if not (grants := filter_grants("mode")):
            raise _build_denial_error(
                requested, f"{target_description} in {requested.mode.value} mode.", "mode"
            )
        purposes = ", ".join(sorted({purpose for grant in grants for purpose in grant.purposes})) or "none"
        if not (grants := filter_grants("purpose")):
            raise _build_denial_error(
                requested, f"{target_description} for this purpose. Its purposes are: {purposes}.", "purpose"
            )
        if not (grants := filter_grants("review")):
            raise _build_denial_error(requested, f"{target_description} with reviews.", "review")
        if not (grants := filter_grants("findings")):
            raise _build_denial_error(requested, f"{target_description} with findings.", "findings")
        if not filter_grants("consent_reference"):
            message = "The policy asks for a consent reference with this check."
            raise FedidError(Reason.CONSENT_REQUIRED, message, field="consent_reference")

    def sanitize_request(self, request: AuthorizeRequest) -> AuthorizeRequest:
        """Return the loggable fields. An unlisted purpose or agency is arbitrary text, so it is replaced."""
        purposes = {purpose for grant in self.allow for purpose in grant.purposes}
        return AuthorizeRequest(
            operation=request.operation,
            mode=request.mode,
            review=request.review,
            findings=request.findings,
            purpose=request.purpose if request.purpose in purposes else UNLISTED,
            agencies=sorted({name if name in self.agencies else UNLISTED for name in request.agencies}),
        )


def _build_denial_error(requested: AccessRequest, detail: str, field: str) -> FedidError:
    message = f"The policy doesn't let {requested.caller} {requested.operation} {detail}"
    return FedidError(Reason.POLICY_DENIED, message, field)
