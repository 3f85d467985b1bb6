"""Operations on ciphertexts and plaintexts, built from the kernels of any back end."""
