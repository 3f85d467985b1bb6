"""The index: tiles rearranged into blocks for searching. It is a cache, and can always be rebuilt."""
