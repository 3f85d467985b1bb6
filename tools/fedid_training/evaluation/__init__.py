"""Measuring a bundle on labelled people."""
