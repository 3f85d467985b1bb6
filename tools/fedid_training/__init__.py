"""Training, calibration and evaluation of bundles. No node imports this package."""
