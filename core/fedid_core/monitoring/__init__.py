"""Logs, metrics, health probes and the reporting of failed checks."""
