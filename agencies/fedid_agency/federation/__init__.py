"""The node's connections to the authority and the matcher."""
