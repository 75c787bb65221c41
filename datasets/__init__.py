"""One YAML card per dataset. `ntbench.data.catalog.cards` reads them and documents their keys."""
