"""The node's gRPC and HTTP interfaces."""
