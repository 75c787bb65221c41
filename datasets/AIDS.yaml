name: AIDS
about: Molecules, classified by activity against HIV; the vertex count alone predicts the class
credit: Riesen and Bunke 2008; TUDataset (Morris et al. 2020)
source:
  file: tu/AIDS.zip
  url: https://www.chrsmrrs.com/graphkerneldatasets/AIDS.zip
counts:
  graphs: 2000
  vertices: 31385
  edges: 32390
  classes: 2
features: labels
metric: accuracy
