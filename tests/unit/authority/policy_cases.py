"""A policy, and the decisions that it must produce."""

from fedid import Reason

POLICY_TOML = """
format = 1
agencies = ["dmv", "bank", "passport"]

[[allow]]
callers = ["bank"]
targets = ["dmv"]
operations = ["verify"]
modes = ["score"]
purposes = ["kyc"]
consent_required = true

[[allow]]
callers = ["dmv", "passport"]
targets = ["self", "passport"]
operations = ["search"]
modes = ["score", "face"]
purposes = ["fraud"]
"""

# Each case has the caller, targets, operation, mode, purpose, consent, and the expected (reason, field).
POLICY_CASES = [
    ("bank", ["dmv"], "verify", "score", "kyc", True, None),
    ("bank", ["dmv"], "verify", "score", "kyc", False, (Reason.CONSENT_REQUIRED, "consent_reference")),
    ("bank", ["dmv"], "search", "score", "kyc", True, (Reason.POLICY_DENIED, "agency")),
    ("bank", ["dmv"], "verify", "face", "kyc", True, (Reason.POLICY_DENIED, "mode")),
    ("bank", ["dmv"], "verify", "score", "fraud", True, (Reason.POLICY_DENIED, "purpose")),
    ("bank", ["bank"], "verify", "score", "kyc", True, (Reason.POLICY_DENIED, "agency")),
    ("bank", [], "verify", "score", "kyc", True, (Reason.POLICY_DENIED, "agency")),
    ("bank", ["library"], "verify", "score", "kyc", True, (Reason.UNKNOWN_AGENCY, "agency")),
    ("dmv", ["dmv", "passport"], "search", "face", "fraud", False, None),
    ("dmv", ["dmv", "bank"], "search", "face", "fraud", False, (Reason.POLICY_DENIED, "agency")),
    ("dmv", [], "search", "face", "kyc", False, (Reason.POLICY_DENIED, "purpose")),
    ("passport", ["dmv"], "search", "face", "fraud", False, (Reason.POLICY_DENIED, "agency")),
]
