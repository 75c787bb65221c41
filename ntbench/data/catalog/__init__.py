"""The catalog of named datasets, their downloads, and `load_dataset`."""
