# The range that a kernel on k-NTs searches in addition to those of its baseline.
k: [0, 1, 2]
