name: IMDB-MULTI
about: Actors' ego networks, classified into three film genres
credit: Yanardag and Vishwanathan 2015; TUDataset (Morris et al. 2020)
source:
  file: tu/IMDB-MULTI.zip
  url: https://www.chrsmrrs.com/graphkerneldatasets/IMDB-MULTI.zip
counts:
  graphs: 1500
  vertices: 19502
  edges: 98903
  classes: 3
features: labels
metric: accuracy
splits:
  file: splits/IMDB-MULTI_splits.json
  url: https://raw.githubusercontent.com/diningphil/gnn-comparison/c524e97193e31195370efc2c3c344dd1d8f5c460/data_splits/COLLABORATIVE_DEGREE/IMDB-MULTI_splits.json
  sha256: f4a59c65f15096a9449e4e1c4bba6ce4e364bd025b05486d5183b63ead1ccb92
published:
- model: No structure
  score: 0.491
  source: Errica et al. 2020
- model: GIN
  score: 0.485
  source: Errica et al. 2020
