# ZINC-12k. reports/zinc.md says how these values were chosen. Published results are means over four seeds.
epochs: 100
repeats: 4
params:
  k: 0
  closure_labels: true
  depth: 4
  graph_layers: 5
  width: 96
  skip_connections: true
  readout: last
  dropout: 0
  optimizer: muon
  lr: 0.006
  lr_schedule: cosine
  warmup_epochs: 3
  weight_decay: 0.1
  max_grad_norm: 1
  frozen_norm_fraction: 0.3
  batch_size: 128
  weight_averaging: 0
  epoch_tolerance: 0
space:
  graph_layers: {low: 2, high: 8}
  dropout: 0
  weight_decay: {low: 0.01, high: 0.5, log: true}
