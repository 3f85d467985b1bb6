"""Replaces unedited copies of a built-in bundle's rules with those of the installed release.

A federation stores copies in a bundle directory, at the authority and in a migration's signed state. A copy
whose digest is listed in `DIGESTS_PATH` is unedited, so it is read as this release's rules for its encoders.
"""

import hashlib
import json
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from fedid_core.rules.schema import MatchRules

DIGESTS_PATH = Path(__file__).with_name("built_in_rules.sha256")


def list_rules_paths() -> list[Path]:
    """Locate the rules files without importing `fedid_models`, since the authority loads no model."""
    spec = find_spec("fedid_models")
    assert spec and spec.origin
    return sorted(Path(spec.origin).parent.glob("bundles/*/rules.json"))


@cache
def load_built_in_rules() -> dict[str, MatchRules]:
    """Return the rules of each built-in bundle, keyed by encoder digest."""
    loaded = (MatchRules.model_validate_json(path.read_bytes()) for path in list_rules_paths())
    return {rules.encoder_digest: rules for rules in loaded}


def compute_document_digest(document: bytes) -> str:
    """Hash only the JSON values, so that the digest is independent of formatting and of `MatchRules`."""
    fields = json.loads(document, parse_int=float)
    fields.pop("format", None)
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def resolve_rules(rules: MatchRules, document: bytes) -> MatchRules:
    """Return the rules to apply in place of `rules`, which were parsed from `document`."""
    if compute_document_digest(document) in DIGESTS_PATH.read_text().split():
        return load_built_in_rules().get(rules.encoder_digest, rules)
    return rules


def is_verify_unsupported(rules: MatchRules) -> bool:
    """Return whether these encoders can't verify a name at all, as shown by their built-in rules."""
    built_in = load_built_in_rules().get(rules.encoder_digest)
    return bool(rules.unverifiable_modes and built_in and built_in.unverifiable_modes)
