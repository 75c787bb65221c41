"""The evaluation protocol: search spaces, trials, workers, statistics, the record and MLflow."""
