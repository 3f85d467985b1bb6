"""CKKS homomorphic encryption, in four layers. Each layer imports only those listed before it.

- `scheme`: the parameters, the keys, and the representation of ciphertexts.
- `backends`: the kernels, for the CPU and the GPU.
- `arithmetic`: the `Evaluator`, which composes kernels into operations on ciphertexts.
- `circuits`: scoring, comparison with thresholds, and reduction to result bits.

Only this package imports OpenFHE. Never fork a process that has used it.
"""

import fedid_core.concurrency  # noqa: F401 - It configures OpenMP, which must happen before OpenFHE loads.
