"""Migration, recovery and repair of the gallery."""
