"""Deciding which job runs next, and whether a batch is worth its cost."""
