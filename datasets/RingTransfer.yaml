name: RingTransfer
about: Generated rings of radius 5; RingTransfer-N has radius N
credit: After Bodnar et al. 2021
source: ring-transfer
counts:
  graphs: 200
  vertices: 2000
  edges: 2000
  classes: 5
features: labels
metric: accuracy
takes_radius: true
