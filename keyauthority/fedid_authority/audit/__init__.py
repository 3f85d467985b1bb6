"""Writing, indexing and summarizing the audit log."""
