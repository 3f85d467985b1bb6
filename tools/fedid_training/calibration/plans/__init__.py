"""The candidate conditions and error rate constraints of each mode, for each template scheme."""
