"""Loading of model bundles and pretrained weights, and the built-in bundles."""
