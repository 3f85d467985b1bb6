"""Template schemes: the planes and scores of each kind of bundle."""
