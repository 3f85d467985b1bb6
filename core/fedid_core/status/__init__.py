"""Record statuses, as nodes and the matcher encrypt them to the authority."""
