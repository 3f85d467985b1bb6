"""Data generators, evaluators and baselines that several benchmarks share."""
