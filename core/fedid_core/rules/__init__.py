"""A bundle's matching rules: their schema, their arithmetic and their compilation into a circuit."""
