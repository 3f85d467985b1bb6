"""The pretrained face recognition models."""
