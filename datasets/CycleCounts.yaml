name: CycleCounts
about: Generated graphs, with the number of cycles of length 3 to 6 through each vertex as the target
credit: Labelled by NetworkX
source: cycle-counts
counts:
  graphs: 600
  vertices: 12114
  edges: 18171
  classes: 0
features: labels
metric: mae
