name: ESOL
about: Molecules, with their solubility in water (log mol/L) as the target
credit: Delaney 2004; MoleculeNet (Wu et al. 2018)
source:
  file: molecules/delaney-processed.csv
  url: https://deepchemdata.s3-us-west-1.amazonaws.com/datasets/delaney-processed.csv
counts:
  graphs: 1128
  vertices: 14991
  edges: 15428
  classes: 0
features: all
metric: rmse
target: measured log solubility in mols per litre
