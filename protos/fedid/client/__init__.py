"""The implementation of the clients. These modules are internal: import the public names from `fedid`."""
