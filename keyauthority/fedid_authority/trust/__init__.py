"""The authority's security decisions, as pure functions.

Nothing here takes a lock, reads a clock or a disk, or holds a secret key. The rest of the package builds an
`AuthoritySnapshot`, passes it to these functions, and executes their decisions.
"""
