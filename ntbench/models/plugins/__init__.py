"""The model registry, the registration decorators, and the loading of plug-ins."""
