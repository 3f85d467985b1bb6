"""The matcher's storage: each epoch's keys, the tiles in DuckDB, and the manifests that list them."""
