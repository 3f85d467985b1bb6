"""The protocol for joining a federation without sharing a private key.

A party sends a PKCS#10 request to the certificate authority's holder, who returns certificates. Neither file
is secret or trusted: each side confirms the other's fingerprint out of band.
"""
