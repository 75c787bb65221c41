name: Mutagenicity
about: Molecules, classified by mutagenicity
credit: Kazius et al. 2005; Riesen and Bunke 2008; TUDataset (Morris et al. 2020)
source:
  file: tu/Mutagenicity.zip
  url: https://www.chrsmrrs.com/graphkerneldatasets/Mutagenicity.zip
counts:
  graphs: 4337
  vertices: 131488
  edges: 133447
  classes: 2
features: labels
metric: accuracy
