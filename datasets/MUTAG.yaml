name: MUTAG
about: Nitroaromatic molecules, classified by mutagenicity
credit: Debnath et al. 1991; TUDataset (Morris et al. 2020)
source:
  file: tu/MUTAG.zip
  url: https://www.chrsmrrs.com/graphkerneldatasets/MUTAG.zip
counts:
  graphs: 188
  vertices: 3371
  edges: 3721
  classes: 2
features: labels
metric: accuracy
