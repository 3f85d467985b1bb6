"""The encoders that a node runs to turn a person's photo and details into templates."""
