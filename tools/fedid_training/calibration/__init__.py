"""Setting a bundle's thresholds from labelled people."""
