"""Running checks against the galleries: Match requests, their tickets, and integrity checks."""
