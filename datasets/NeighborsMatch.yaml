name: NeighborsMatch
about: Generated binary trees of depth 3; NeighborsMatch-N has depth N
credit: After Alon and Yahav 2021
source: neighbors-match
counts:
  graphs: 16000
  vertices: 240000
  edges: 224000
  classes: 8
features: labels
metric: accuracy
takes_radius: true
