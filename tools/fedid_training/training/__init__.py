"""Fitting a bundle's heads to labelled people."""
