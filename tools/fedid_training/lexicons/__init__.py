"""Scripts that rebuild the name lexicons from their public sources."""
