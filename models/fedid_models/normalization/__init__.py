"""Text normalization that both biographic encoders share."""
