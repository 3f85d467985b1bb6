"""The agency's gallery: its local store, and writes across the node, the matcher and the authority."""
