"""The code that the authority, the matcher and the agency nodes share."""
