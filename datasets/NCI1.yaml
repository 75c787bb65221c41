name: NCI1
about: Molecules, classified by activity in an anti-cancer screen
credit: Wale and Karypis 2006; TUDataset (Morris et al. 2020)
source:
  file: tu/NCI1.zip
  url: https://www.chrsmrrs.com/graphkerneldatasets/NCI1.zip
counts:
  graphs: 4110
  vertices: 122747
  edges: 132753
  classes: 2
features: labels
metric: accuracy
splits:
  file: splits/NCI1_splits.json
  url: https://raw.githubusercontent.com/diningphil/gnn-comparison/c524e97193e31195370efc2c3c344dd1d8f5c460/data_splits/CHEMICAL/NCI1_splits.json
  sha256: 1c961b85422fb557edade036f614869bb996323efd21dbfa4b40ff1b80304924
published:
- model: No structure
  score: 0.698
  source: Errica et al. 2020
- model: GIN
  score: 0.8
  source: Errica et al. 2020
