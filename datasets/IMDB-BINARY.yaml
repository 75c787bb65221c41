name: IMDB-BINARY
about: Actors' ego networks, classified into two film genres
credit: Yanardag and Vishwanathan 2015; TUDataset (Morris et al. 2020)
source:
  file: tu/IMDB-BINARY.zip
  url: https://www.chrsmrrs.com/graphkerneldatasets/IMDB-BINARY.zip
counts:
  graphs: 1000
  vertices: 19773
  edges: 96531
  classes: 2
features: labels
metric: accuracy
splits:
  file: splits/IMDB-BINARY_splits.json
  url: https://raw.githubusercontent.com/diningphil/gnn-comparison/c524e97193e31195370efc2c3c344dd1d8f5c460/data_splits/COLLABORATIVE_DEGREE/IMDB-BINARY_splits.json
  sha256: da73a722e88ee867b67e10efc2791c15fed0eab280c95269b9d814d145398d9a
published:
- model: No structure
  score: 0.708
  source: Errica et al. 2020
- model: GIN
  score: 0.712
  source: Errica et al. 2020
