"""The node's gRPC servicer."""
