"""Face detectors, and selection of a photo's subject."""
