name: PROTEINS
about: Protein structures, classified as enzyme or non-enzyme
credit: Borgwardt et al. 2005; Dobson and Doig 2003; TUDataset (Morris et al. 2020)
source:
  file: tu/PROTEINS.zip
  url: https://www.chrsmrrs.com/graphkerneldatasets/PROTEINS.zip
counts:
  graphs: 1113
  vertices: 43471
  edges: 81044
  classes: 2
features: labels
metric: accuracy
splits:
  file: splits/PROTEINS_full_splits.json
  url: https://raw.githubusercontent.com/diningphil/gnn-comparison/c524e97193e31195370efc2c3c344dd1d8f5c460/data_splits/CHEMICAL/PROTEINS_full_splits.json
  sha256: 785c4225474a5467427b704e424602e6a4b88ebd3463cf152d3ec82d2422cd6a
published:
- model: No structure
  score: 0.758
  source: Errica et al. 2020
- model: GIN
  score: 0.733
  source: Errica et al. 2020
