"""Models: their interface, building blocks, training loop, contract checks and registry."""
