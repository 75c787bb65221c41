"""The base classes and batches of the networks on subgraphs, vertex pairs and vertex sets."""
