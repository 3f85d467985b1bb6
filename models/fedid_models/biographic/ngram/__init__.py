"""The `resnet` bundle's encoder of names, addresses and birth dates. docs/biographic.md describes it."""

from fedid_models.biographic.ngram.encoder import NgramEncoder

__all__ = ["NgramEncoder"]
