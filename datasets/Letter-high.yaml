name: Letter-high
about: Heavily distorted line drawings, classified by letter
credit: Riesen and Bunke 2008; TUDataset (Morris et al. 2020)
source:
  file: tu/Letter-high.zip
  url: https://www.chrsmrrs.com/graphkerneldatasets/Letter-high.zip
counts:
  graphs: 2250
  vertices: 10507
  edges: 10125
  classes: 15
features: all
metric: accuracy
