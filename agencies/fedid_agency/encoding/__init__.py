"""Loading model bundles, and encoding people into templates."""
