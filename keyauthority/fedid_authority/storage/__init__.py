"""The authority's persistent state, and the restoration of its configuration from a backup."""
