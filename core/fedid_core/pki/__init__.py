"""Certificates, the certificate authority, and the files in a party's directory."""
