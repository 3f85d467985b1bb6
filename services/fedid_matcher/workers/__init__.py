"""Where the circuit runs: in the matcher's own process, or in Ray actors."""
