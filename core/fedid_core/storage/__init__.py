"""Durable files, encryption at rest, the audit log format and backups."""
