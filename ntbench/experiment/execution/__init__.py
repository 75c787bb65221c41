"""Training jobs, the worker pools that run them, and the loop that keeps a pool busy."""
