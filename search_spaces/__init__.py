"""The default search spaces, as YAML files that `ntbench.experiment.search` reads."""
