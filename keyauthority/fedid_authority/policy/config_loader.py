"""Loads the policy and the matching rules. A change to either applies without a restart, and is audited."""

import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import tomli

from fedid.errors import FedidError, Reason
from fedid.formats import check_format
from fedid_authority.audit.log import AuditLog
from fedid_authority.trust import policy
from fedid_authority.trust.snapshot import FederationConfig
from fedid_core.settings import build_config_error, read_rules


def read_policy(path: Path) -> policy.Policy:
    return parse_policy(path.read_bytes())


def parse_policy(document: bytes) -> policy.Policy:
    try:
        fields = tomli.loads(document.decode("utf-8-sig"))
        check_format(int(fields.get("format", 0)), policy.FORMAT, "The policy")
        return policy.Policy.model_validate(fields)
    except (ValueError, TypeError) as error:
        raise build_config_error(error, "The authority's policy file") from None


class ConfigLoader:
    def __init__(
        self,
        policy_path: Path,
        rules_path: Path,
        audit_log: AuditLog,
        get_migrated_encoder_digest: Callable[[], str] = str,
    ) -> None:
        """Raise FedidError if a file is invalid, which prevents startup.

        A later reload may change the rules' encoders only to those of `get_migrated_encoder_digest()`.
        """
        self._paths = policy_path, rules_path
        self._audit_log = audit_log
        self._get_migrated_encoder_digest = get_migrated_encoder_digest
        self._lock = threading.Lock()
        self._last_inputs = self._read_inputs()
        self._config = self._read_config()
        self._audit_changes(self._config, None)

    def get_config(self) -> FederationConfig:
        """Compare the files' contents on every call, so that a change applies immediately."""
        with self._lock:
            try:
                contents = self._read_inputs()
            except OSError as error:
                message = f"The authority can't read its policy or its rules: {error.strerror}."
                return replace(self._config, errors=(message,))
            if contents != self._last_inputs:
                self._config, self._last_inputs = self._reload_config(), contents
            return self._config

    def _read_inputs(self) -> tuple[bytes | str, ...]:
        return *(path.read_bytes() for path in self._paths), self._get_migrated_encoder_digest()

    def _read_config(self) -> FederationConfig:
        rules = read_rules(self._paths[1])
        return FederationConfig(read_policy(self._paths[0]), rules, rules.digest)

    def _reload_config(self) -> FederationConfig:
        previous_config = self._config
        try:
            config = self._read_config()
            new_rules, old_rules = config.rules, previous_config.rules
            has_same_encoders = (new_rules.encoder_digest, new_rules.planes) == (
                old_rules.encoder_digest,
                old_rules.planes,
            )
            if not has_same_encoders and new_rules.encoder_digest != self._get_migrated_encoder_digest():
                raise FedidError(Reason.ENCODER_MISMATCH, "The authority's rules are for other encoders.")
        except FedidError as error:
            return replace(previous_config, errors=(error.message,))
        self._audit_changes(config, previous_config)
        return config

    def _audit_changes(self, config: FederationConfig, previous_config: FederationConfig | None) -> None:
        """Record both at startup, since either may have changed while the authority was stopped."""
        if previous_config is None or config.policy != previous_config.policy:
            event = "policy_changed" if previous_config else "policy_loaded"
            self._audit_log.record_event(event, policy=config.policy.model_dump(mode="json"))
        if previous_config is None or config.rules_digest != previous_config.rules_digest:
            self._audit_log.record_event(
                "rules_changed" if previous_config else "rules_loaded", rules=config.rules_digest.hex()
            )
