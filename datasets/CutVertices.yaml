name: CutVertices
about: Generated graphs, with their cut vertices as the target
credit: After Zhang et al. 2023; labelled by NetworkX
source: cut-vertices
counts:
  graphs: 600
  vertices: 10117
  edges: 13935
  classes: 2
features: labels
metric: average_precision
