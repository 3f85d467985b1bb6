"""The plain-language text for results, errors, cases and log entries. It does no I/O."""
