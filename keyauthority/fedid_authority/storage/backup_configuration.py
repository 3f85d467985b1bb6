"""Chooses the policy and the rules of a restored authority: the backup's, or the current files on its host.

The current files are kept if the same authority's data is still present, since they are newer than the
backup. Otherwise, the backup's version replaces a file that is missing or unedited since fedid generated it.
A current policy that is no more permissive than the backup's is kept. The operator must resolve any other
difference.
"""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import tomli_w

from fedid.errors import FedidError, Reason
from fedid_authority.policy import policy_diff
from fedid_authority.policy.config_loader import parse_policy
from fedid_authority.settings import AuthoritySettings
from fedid_authority.trust.policy import RECHECK, Policy
from fedid_core.pki import party_files
from fedid_core.rules.built_in_rules import list_rules_paths, load_built_in_rules
from fedid_core.settings import read_rules
from fedid_core.storage import files
from fedid_core.storage.backup import AUDIT_LOG_FILE, CONFIGURATION_DIRECTORY
from fedid_core.storage.backup_secret import read_first_audit_entry

ConfigurationSource = Literal["auto", "backup", "current"]
_RULES_FILE = "rules.json"
_ParseResult = TypeVar("_ParseResult")


@dataclass(frozen=True)
class _FileRestoreAction:
    path: Path
    message: str = ""
    replacement: bytes | None = None


def list_configuration_files(settings: AuthoritySettings) -> dict[str, Path]:
    """Return the paths, keyed by their names in a backup."""
    return {party_files.POLICY_FILE: settings.policy, _RULES_FILE: settings.rules}


def restore_configuration(
    settings: AuthoritySettings, unpacked_directory: Path, source: ConfigurationSource
) -> list[str]:
    """Change nothing unless both files can be resolved. Return the messages for the operator."""
    first_entry = read_first_audit_entry(settings.data)
    is_same_authority = bool(first_entry) and first_entry == read_first_audit_entry(unpacked_directory)
    if source == "auto" and is_same_authority and settings.policy.exists() and settings.rules.exists():
        source = "current"
    actions = (
        _plan_policy_restore(settings.policy, unpacked_directory, source),
        _plan_rules_restore(settings.rules, unpacked_directory, source),
    )
    replacements = {action.path.resolve(): action.replacement for action in actions if action.replacement}
    for path in replacements:
        _require_replaceable_file(path)
    for path, replacement in replacements.items():
        with files.replace_file(path) as temporary_path:
            temporary_path.write_bytes(replacement)
    return [action.message for action in actions if action.message]


def restore_public_key(settings: AuthoritySettings, config_path: Path) -> None:
    """Rewrite the key file. `fedid join` puts it beside the settings, and `fedid init` one level above."""
    directory = config_path.absolute().parent
    is_trial = directory.name == "authority" and not (directory / party_files.PUBLIC_KEY_FILE).exists()
    if (path := (directory.parent if is_trial else directory) / party_files.PUBLIC_KEY_FILE).exists():
        party_files.write_public_key(settings.secret, path.parent)


def _plan_policy_restore(
    path: Path, unpacked_directory: Path, source: ConfigurationSource
) -> _FileRestoreAction:
    current_policy, document = (
        _parse_if_valid(lambda: parse_policy(path.read_bytes())),
        _read_policy_backup(unpacked_directory),
    )
    is_generated = current_policy is not None and is_generated_policy(current_policy)
    if document is None:
        if current_policy and current_policy.allow and is_generated and source != "current":
            message = f"The backup holds no policy, so {path} now denies everything. Put your grants back."
            return _FileRestoreAction(
                path,
                message,
                party_files.render_policy(party_files.INITIAL_POLICY_TEMPLATE, current_policy.agencies),
            )
        return _FileRestoreAction(path, f"The backup holds no policy. Check that {path} is yours.")
    if current_policy == (backup_policy := parse_policy(document)):
        return _FileRestoreAction(path)
    if (
        source == "auto"
        and current_policy
        and not is_generated
        and not policy_diff.is_more_permissive(current_policy, backup_policy)
    ):
        source = "current"
    return _plan_file_restore(path, document, source, is_generated)


def is_generated_policy(policy: Policy) -> bool:
    """Return whether `policy` is as `join` or `init` writes it, or as they wrote it in format 2."""
    for template in (party_files.INITIAL_POLICY_TEMPLATE, party_files.STARTER_POLICY_TEMPLATE):
        generated = parse_policy(party_files.render_policy(template, policy.agencies))
        format_2_grants = [
            grant.model_copy(
                update={
                    "operations": [name for name in grant.operations if name != RECHECK],
                    "case_messages": False,
                }
            )
            for grant in generated.allow
        ]
        if policy in (generated, generated.model_copy(update={"format": 2, "allow": format_2_grants})):
            return True
    return False


def _plan_rules_restore(
    path: Path, unpacked_directory: Path, source: ConfigurationSource
) -> _FileRestoreAction:
    backup_path, current_rules = (
        unpacked_directory / CONFIGURATION_DIRECTORY / _RULES_FILE,
        _parse_if_valid(lambda: read_rules(path)),
    )
    if (backup_rules := _parse_if_valid(lambda: read_rules(backup_path))) is None:
        return _FileRestoreAction(
            path, f"The backup holds no rules. Check that {path} has your bundle's thresholds."
        )
    if current_rules == backup_rules:
        return _FileRestoreAction(path)
    return _plan_file_restore(
        path, backup_path.read_bytes(), source, current_rules in load_built_in_rules().values()
    )


def _plan_file_restore(
    path: Path, document: bytes, source: ConfigurationSource, is_generated: bool
) -> _FileRestoreAction:
    if source == "current":
        return _FileRestoreAction(path, f"Kept {path}, which differs from the backup's.")
    if source == "backup" or is_generated or not path.exists():
        return _FileRestoreAction(path, f"Restored {path}.", document)
    message = (
        f"{path} differs from the backup's, so nothing was restored. Add --configuration backup to replace "
        "the policy and the rules, or --configuration current to keep them."
    )
    raise FedidError(Reason.CONFIG_INVALID, message, "configuration")


def _read_policy_backup(unpacked_directory: Path) -> bytes | None:
    """A backup of format 1 has no policy file, but its audit log may contain the last effective policy."""
    path = unpacked_directory / CONFIGURATION_DIRECTORY / party_files.POLICY_FILE
    if _parse_if_valid(lambda: parse_policy(path.read_bytes())):
        return path.read_bytes()
    fields = None
    with suppress(FileNotFoundError), (unpacked_directory / AUDIT_LOG_FILE).open("rb") as file:
        for line in file:
            if b'"event":"policy_' in line and line.endswith(b"\n"):
                fields = json.loads(line)["policy"]
    return tomli_w.dumps(fields).encode() if fields else None


def _parse_if_valid(parse: Callable[[], _ParseResult]) -> _ParseResult | None:
    try:
        return parse()
    except FileNotFoundError:
        return None
    except FedidError as error:
        if error.reason is Reason.FORMAT_TOO_NEW:
            raise
        return None


def _require_replaceable_file(path: Path) -> None:
    is_read_only = path.parent.exists() and not os.access(path.parent, os.W_OK)
    if is_read_only or path in map(Path.resolve, list_rules_paths()):
        message = (
            f"{path} differs from the backup's, and is read-only or part of fedid, so nothing was restored. "
            f"Install the archive's {CONFIGURATION_DIRECTORY}/{party_files.POLICY_FILE} and "
            f"{CONFIGURATION_DIRECTORY}/{_RULES_FILE} yourself, or add --configuration current."
        )
        raise FedidError(Reason.CONFIG_INVALID, message, "configuration")
