name: BACE
about: Molecules, classified by whether they inhibit beta-secretase 1
credit: Subramanian et al. 2016; MoleculeNet (Wu et al. 2018)
source:
  file: molecules/bace.csv
  url: https://deepchemdata.s3-us-west-1.amazonaws.com/datasets/bace.csv
counts:
  graphs: 1513
  vertices: 51577
  edges: 55768
  classes: 2
features: all
metric: roc_auc
target: Class
