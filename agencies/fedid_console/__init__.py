"""The web console of an agency's staff. It is a client of the node, and has no database."""
