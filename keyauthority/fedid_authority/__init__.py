"""The key authority: keys, policy and decisions. No other package has access to a CKKS secret key."""
