name: ogbg-molbace
about: Molecules, classified by whether they inhibit beta-secretase 1
credit: Subramanian et al. 2016; MoleculeNet (Wu et al. 2018); OGB (Hu et al. 2020)
source:
  directory: molecules/ogbg_molbace
  url: https://snap.stanford.edu/ogb/data/graphproppred/csv_mol_download/bace.zip
  root: bace
  sha256:
    mapping/mol.csv.gz: 7a7aed697887bbd1ddcca1aa9e83d069d39e09d800e5961d20b80f1704ba86b5
    raw/edge-feat.csv.gz: 089c1ee7c5561a0e81623780d0808e10feb2aa789a48b1fef260ad3f3494013b
    raw/edge.csv.gz: 014e9475134c9c20300fda5d8115bd0c5f192185cd74c6f8921afc28f6359ce7
    raw/graph-label.csv.gz: a93fed4e7bf6ef1fe8b6bd79e5a4eb984d9a5ccaa4f51d6cb1accecff836b632
    raw/node-feat.csv.gz: bd031b6fd3d699c2ee4527e778e298bc0ae52439b9b720311789f83803a6025a
    raw/num-edge-list.csv.gz: 78e201ed1abfd581096a3e5ba32a18ccca8e872f89c05bec1f9e52f25a7a5f76
    raw/num-node-list.csv.gz: ca6e661f0d4323c90543e9539971ba8695a763aac0df2e8e1c6d141985a9a2fa
    split/scaffold/test.csv.gz: 8e6ede054b28f5953912996c1d59c0d8b0c7ef252b3f2679c251d205c8438755
    split/scaffold/train.csv.gz: 5f20fb296650872fc91d8af37ed3afdd6d4cd32b52e53763d543bf1b6aa89b26
    split/scaffold/valid.csv.gz: f06cb03da9a5f5609c4600f1e01148eb54779351086aede3305643335657bd66
counts:
  graphs: 1513
  vertices: 51577
  edges: 55768
  classes: 2
features: all
metric: roc_auc
recipe: molecules
has_official_split: true
