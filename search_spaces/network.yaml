# The ranges that all networks share, so that a model and its baseline search the same space.
depth: {low: 2, high: 6}
graph_layers: [0, 1, 2]  # only for backbones on graph-level tasks
width: [32, 64, 128]
pooling: [sum, mean]
dropout: {low: 0.1, high: 0.6}
lr: {low: 1.0e-3, high: 1.0e-2, log: true}
weight_decay: {low: 1.0e-6, high: 1.0e-3, log: true}
batch_size: [32, 64, 128]
