"""The CKKS parameters, the keys, and the representation of ciphertexts as arrays of residues."""
