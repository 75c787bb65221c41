name: Cuneiform
about: Wedge arrangements, classified by cuneiform sign
credit: Kriege et al. 2018; TUDataset (Morris et al. 2020)
source:
  file: tu/Cuneiform.zip
  url: https://www.chrsmrrs.com/graphkerneldatasets/Cuneiform.zip
counts:
  graphs: 267
  vertices: 5680
  edges: 11961
  classes: 30
features: all
metric: accuracy
