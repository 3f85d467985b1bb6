"""Finds and upgrades a bundle's rules.json. It imports none of the models' libraries."""

import shutil
from pathlib import Path

from fedid.errors import FedidError, Reason
from fedid_core.rules.built_in_rules import is_verify_unsupported, list_rules_paths, load_built_in_rules
from fedid_core.rules.custom_rules_upgrade import upgrade_rules
from fedid_core.settings import read_rules
from fedid_core.storage import files


def find_bundle_directory(bundle: str) -> Path:
    """Return the directory of `bundle`, which is a built-in bundle's name or a path."""
    built_in_directories = {path.parent.name: path.parent for path in list_rules_paths()}
    directory = built_in_directories.get(bundle) or Path(bundle).resolve()
    if not (directory / "rules.json").is_file():
        names = ", ".join(sorted(built_in_directories))
        message = f"There is no rules.json in {bundle}. Give {names} or the directory of a calibrated bundle."
        raise FedidError(Reason.CONFIG_INVALID, message, "bundle")
    return directory


def upgrade_rules_file(path: Path) -> Path | None:
    """Upgrade the rules at `path` in place. Return the original's copy, or None if they need no upgrade."""
    custom_rules = read_rules(path)
    if not custom_rules.unverifiable_modes:
        return None
    built_in_rules = load_built_in_rules().get(custom_rules.encoder_digest)
    if built_in_rules is None:
        message = (
            f"{path} is for encoders of your own, which no built-in thresholds fit. Run `fedid calibrate` on "
            "its bundle, and give the authority the new rules.json."
        )
        raise FedidError(Reason.RULE_MISSING, message)
    if is_verify_unsupported(custom_rules):
        message = f"The encoders of {path} can't test a name by itself. Run `fedid migrate start sface`."
        raise FedidError(Reason.RULE_MISSING, message)
    upgraded_rules = upgrade_rules(custom_rules, built_in_rules)
    backup_path = path.with_name(f"{path.name}.before-upgrade")
    shutil.copy(path, backup_path)
    with files.replace_file(path.resolve()) as temporary_path:
        temporary_path.write_text(upgraded_rules.model_dump_json(indent=1) + "\n")
        shutil.copymode(path, temporary_path)
    return backup_path
