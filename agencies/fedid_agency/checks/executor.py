"""Runs a single check: validates the request, encodes the person, and retries if the epoch changes."""

import time

from fedid.errors import FedidError, Reason
from fedid_agency.checks.request import CheckRequest, ValidatedCheck
from fedid_agency.checks.session import CheckResult, CheckSession, EncodedCheck
from fedid_agency.federation.client import FederationClient
from fedid_agency.gallery.synchronizer import GallerySynchronizer
from fedid_core import limits
from fedid_core.monitoring import metrics
from fedid_core.storage.secret import RootSecret

_MAX_ATTEMPTS = 3


class NodeCheckExecutor:
    def __init__(
        self, federation: FederationClient, synchronizer: GallerySynchronizer, root_secret: RootSecret
    ) -> None:
        self._federation, self._synchronizer, self._root_secret = federation, synchronizer, root_secret

    def execute_request(self, check_request: CheckRequest) -> CheckResult:
        result = self.run_check(self._encode_probe(self.validate_request(check_request)))
        result.require_complete_search(
            result.receipt.match or result.receipt.review, check_request.options.photos_only
        )
        return result

    def validate_request(self, check_request: CheckRequest) -> ValidatedCheck:
        return check_request.validate_fields(self._federation, self._root_secret)

    def _encode_probe(self, validated_check: ValidatedCheck) -> EncodedCheck:
        encoder_pool = self._federation.get_active_encoder_pool()
        with metrics.STAGE_SECONDS.labels("embed_probe").time():
            return EncodedCheck.from_validated(
                validated_check,
                encoder_pool.encode_person(validated_check.person_to_encode),
                encoder_pool.encoder_digest,
            )

    def run_check(self, check: EncodedCheck) -> CheckResult:
        with self._federation.authority_client.failed_checks.track_failure(check.request):
            return self._run_with_retries(check)

    def _run_with_retries(self, check: EncodedCheck) -> CheckResult:
        for _ in range(_MAX_ATTEMPTS - 1):
            try:
                return self._run_attempt(check)
            except FedidError as error:
                if error.reason is not Reason.EPOCH_CHANGED:
                    raise
            time.sleep(limits.RETRY_INTERVAL_SECONDS)
            self._synchronizer.send_heartbeat()
        return self._run_attempt(check)

    def _run_attempt(self, check: EncodedCheck) -> CheckResult:
        if check.request.encoder_digest != self._federation.get_active_epoch().encoder_digest:
            check = self._encode_probe(check.validated_check)  # A migration has been activated meanwhile.
        session = CheckSession(self._federation, [check])
        authorization = session.authorize_check(0)
        if isinstance(authorization, CheckResult):
            return authorization
        session.match_probe([authorization])
        return session.request_decision(0, authorization)
