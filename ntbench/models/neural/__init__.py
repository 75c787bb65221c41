"""`NeuralModel`, and the networks that are built from a registered function: on trees, on graphs, and custom ones."""
