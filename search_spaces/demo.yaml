# Overrides the defaults when `ntbench tune` runs without a dataset.
# Trees distinguish all ten CSL classes from depth 6 on.
depth: {low: 6, high: 8}
width: 32
batch_size: 32
