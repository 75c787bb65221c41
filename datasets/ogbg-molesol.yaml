name: ogbg-molesol
about: Molecules, with their solubility in water (log mol/L) as the target
credit: Delaney 2004; MoleculeNet (Wu et al. 2018); OGB (Hu et al. 2020)
source:
  directory: molecules/ogbg_molesol
  url: https://snap.stanford.edu/ogb/data/graphproppred/csv_mol_download/esol.zip
  root: esol
  sha256:
    mapping/mol.csv.gz: 9d35028b2adf47376c1a74d89bb1f21aa584605d17eca8193b37b0c88ef2515d
    raw/edge-feat.csv.gz: da5e2351193a7ef5cd3d4d78a9527797d52ca64e5af52ea4f14adcafdb0c1693
    raw/edge.csv.gz: d4fbb9ea8127e76ac915bb650d61db36e5e5ae2695b2e869818e7632d7bec0af
    raw/graph-label.csv.gz: 049ab083983327bd4e2d0bcdb019d6ae4c0316ae676e6add0403a5a7e94c5cad
    raw/node-feat.csv.gz: 1500decb89013de31586a9725b3fe984b84cb2696f8411880ddbb09ecb3112f0
    raw/num-edge-list.csv.gz: 8cc54b817d1f5c999cfd69dc9c09aebdddee942f8fd95f2462fb53699eae9ce0
    raw/num-node-list.csv.gz: 57de66bbe53142b5bd7329e8aa5e7812dfbeffe80b6ba500b14e7d354aaa17ac
    split/scaffold/test.csv.gz: 3a2367389a4d0f2d3cada1ba19d82c83edcb4db58bd564273b14b8a33749cde2
    split/scaffold/train.csv.gz: 07a08a743001b8faa61ffb62130ac60e4f89355912fd798da7a471e233cb5d1b
    split/scaffold/valid.csv.gz: fc4ddf102e27ab6436128e151dc1e83c9f2cf2be3e8c4007543dcf97bd13ff53
counts:
  graphs: 1128
  vertices: 14991
  edges: 15428
  classes: 0
features: all
metric: rmse
recipe: molecules
has_official_split: true
