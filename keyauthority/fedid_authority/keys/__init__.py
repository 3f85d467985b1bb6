"""Generating, storing, rotating and deleting the CKKS keys of each epoch."""
