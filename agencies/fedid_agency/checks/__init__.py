"""Running Verify, Search and Identify checks, singly and in batches."""
