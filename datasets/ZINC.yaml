name: ZINC
about: Drug-like molecules, with penalized logP as the target (the subset of 12,000)
credit: Irwin et al. 2012; subset and split by Dwivedi et al. 2020
source:
  reader: zinc
  files:
  - file: zinc/train.pt
    url: https://raw.githubusercontent.com/MILO22U/probing-graph-transformers/332e9e8030188bf0126ce118a103c199bbf3ad6d/datasets/ZINC/subset/processed/train.pt
    sha256: 8277d7c35814bb15308098559397308cb58ad2bb2b28cac4c35650997e4c0457
  - file: zinc/val.pt
    url: https://raw.githubusercontent.com/MILO22U/probing-graph-transformers/332e9e8030188bf0126ce118a103c199bbf3ad6d/datasets/ZINC/subset/processed/val.pt
    sha256: 34f938da9d31cbd2beafd05266c0fffeaeda86923642af4e07c76798f89502f2
  - file: zinc/test.pt
    url: https://raw.githubusercontent.com/MILO22U/probing-graph-transformers/332e9e8030188bf0126ce118a103c199bbf3ad6d/datasets/ZINC/subset/processed/test.pt
    sha256: 8fd0e68c009957b70064cee23fd7fd42cd805ec58931a32a9ed90f0bc29affff
counts:
  graphs: 12000
  vertices: 277864
  edges: 298985
  classes: 0
features: all
metric: mae
recipe: zinc
has_official_split: true
published:  # with about 500,000 parameters or fewer; Chen et al. is Table 4 of arXiv 2511.12838 (AAAI 2026)
- model: GatedGCN-PE
  score: 0.214
  source: leaderboard of Dwivedi et al. 2020
- model: PNA
  score: 0.142
  source: leaderboard of Dwivedi et al. 2020
- model: CIN
  score: 0.079
  source: as listed by Chen et al. 2026
- model: GPS
  score: 0.07
  source: as listed by Chen et al. 2026
- model: GRIT
  score: 0.059
  source: as listed by Chen et al. 2026
- model: CoSp-PPGN+RRWP
  score: 0.05
  source: Chen et al. 2026
