"""The node that an agency runs. It parses, encodes and encrypts records, and no plaintext leaves it."""
