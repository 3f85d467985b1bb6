"""The gRPC clients and servers of the parties. They always use mutual TLS, and have no insecure mode."""
