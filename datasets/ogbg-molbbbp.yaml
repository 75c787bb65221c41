name: ogbg-molbbbp
about: Molecules, classified by whether they cross the blood-brain barrier
credit: Martins et al. 2012; MoleculeNet (Wu et al. 2018); OGB (Hu et al. 2020)
source:
  directory: molecules/ogbg_molbbbp
  url: https://snap.stanford.edu/ogb/data/graphproppred/csv_mol_download/bbbp.zip
  root: bbbp
  sha256:
    mapping/mol.csv.gz: 7ec2b3b15450d30547e0f9ce2e17d1ba88f43f71e2a5a4e9df69bbb03c34c5c7
    raw/edge-feat.csv.gz: 63c88ff2aa95429411dce45f9cba68a7e06bbc793524a9bc4ec13179a5cea125
    raw/edge.csv.gz: 1b5843cd8221fda188809da6e60c1c27b4831cc01c568ecbe362e3532b1ccb25
    raw/graph-label.csv.gz: 99ae33f3f36ac7fed4a755c4912a170c0f1810e0688e6fba76d75831d4686f4f
    raw/node-feat.csv.gz: 90b47004f3ce80a6495c8add546ae360d4c6e7356f5360664c0b041eac07df34
    raw/num-edge-list.csv.gz: 552429af844e8d806155bb5e8bd59308528dc8d7d34d6a3f19a27e0d910fc87f
    raw/num-node-list.csv.gz: 859b4d14247fc8d03b50661d17b453a23d966e3bfa22b66edb46d2e54acf36d6
    split/scaffold/test.csv.gz: 2561d4164f8e33163d6484bcce005578b7a3de3b00b4630c072bf56219a21451
    split/scaffold/train.csv.gz: e1ae77b817d05b63af3ec5aa7ab1e170ebebc0849cb7712fe11b29a48999cc75
    split/scaffold/valid.csv.gz: 0b20d30453c99a703a672e0c023bea9e198315db3c92c094cfc610b9853b8ca6
counts:
  graphs: 2039
  vertices: 49068
  edges: 52921
  classes: 2
features: all
metric: roc_auc
recipe: molecules
has_official_split: true
