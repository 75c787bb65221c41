"""What models can distinguish: exact isomorphism tests, BREC's paired test, and measures of propagation."""
