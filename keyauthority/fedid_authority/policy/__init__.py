"""Loading, comparing and explaining policies. `trust.policy` defines and enforces them."""
