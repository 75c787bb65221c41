# Overrides the common ranges for the networks with a row per vertex pair, vertex set or subgraph vertex,
# which are far more expensive.
width: [32, 64]
batch_size: [32, 64]
