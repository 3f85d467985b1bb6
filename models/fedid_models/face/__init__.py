"""Face detection, alignment, quality checks and feature extraction."""
