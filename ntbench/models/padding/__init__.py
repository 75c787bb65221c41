"""Batches of fixed shape on a device, which a captured training step needs."""
