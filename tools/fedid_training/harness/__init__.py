"""The encrypted circuit under an ephemeral key, in one process, for comparison with the plaintext reference.

It holds a secret key in the same process as the matcher's code, so no party may import it. Only
`fedid evaluate --encrypted`, the tests and the benchmarks do.
"""

from fedid_training.harness.circuit import compute_encrypted_decisions, compute_encrypted_scores

__all__ = ["compute_encrypted_decisions", "compute_encrypted_scores"]
