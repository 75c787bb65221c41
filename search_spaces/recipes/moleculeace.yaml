# The potency datasets of MoleculeACE. reports/moleculeace.md says how these values were chosen.
include: molecules
epochs: 40
params:
  optimizer: muon
  lr: 0.006
  lr_schedule: cosine
  warmup_epochs: 2
  weight_decay: 0.25
  max_grad_norm: 1
  batch_size: 32
  dropout: 0.2
  weight_averaging: 0
  wl-oa.depth: 3
  nt-oa.depth: 3
space:
  weight_decay: {low: 0.03, high: 1, log: true}
