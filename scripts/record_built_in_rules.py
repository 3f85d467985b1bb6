"""Records the digests of the built-in bundles' rules. Run it whenever a bundle's rules.json changes.

Later releases use the digests to recognize an unedited copy, and replace it with their own rules.
"""

from fedid_core.rules.built_in_rules import DIGESTS_PATH, compute_document_digest, list_rules_paths
from fedid_core.rules.schema import MatchRules

digests = set(DIGESTS_PATH.read_text().split())
for path in list_rules_paths():
    document = path.read_bytes()
    # A migration's state holds the serialized model, which differs from a file of an earlier format.
    serialized = MatchRules.model_validate_json(document).model_dump_json().encode()
    digests.update(map(compute_document_digest, (document, serialized)))
DIGESTS_PATH.write_text("".join(f"{digest}\n" for digest in sorted(digests)))
