"""Run each benchmark as a module from the repository root: `python -m benchmarks.NAME`."""
