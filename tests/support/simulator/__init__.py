"""A federation in one process, for tests of the node: no sockets, no timers and no CKKS.

The nodes, the authority, the client and the command line are the product's own code. The transport, the
clock, the keys and the matcher's arithmetic are fakes, so these tests do not cover encryption.
"""
