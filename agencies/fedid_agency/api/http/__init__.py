"""The node's unary RPCs over HTTPS, in the Connect protocol. See docs/http.md."""
