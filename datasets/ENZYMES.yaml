name: ENZYMES
about: Enzyme structures, classified by top-level EC number
credit: Borgwardt et al. 2005; Schomburg et al. 2004; TUDataset (Morris et al. 2020)
source:
  file: tu/ENZYMES.zip
  url: https://www.chrsmrrs.com/graphkerneldatasets/ENZYMES.zip
counts:
  graphs: 600
  vertices: 19580
  edges: 37282
  classes: 6
features: all
metric: accuracy
splits:
  file: splits/ENZYMES_splits.json
  url: https://raw.githubusercontent.com/diningphil/gnn-comparison/c524e97193e31195370efc2c3c344dd1d8f5c460/data_splits/CHEMICAL/ENZYMES_splits.json
  sha256: 105daf1c521fbbb05c1500fba13446d74d7d2a85d385b8e4b1f08b4b4e00541a
published:
- model: No structure
  score: 0.652
  source: Errica et al. 2020
- model: GIN
  score: 0.596
  source: Errica et al. 2020
