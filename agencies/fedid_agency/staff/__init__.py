"""The agency's staff: their certificates and roles, and the log of their activity."""
