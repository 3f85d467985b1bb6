"""Parses personal names, and infers which words are given names and which are family names."""
