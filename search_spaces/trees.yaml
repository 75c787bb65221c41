# The ranges that a model on trees searches in addition to those of its baseline.
k: [0, 1, 2]
closure_labels: [false, true]  # only for graph-level tasks
