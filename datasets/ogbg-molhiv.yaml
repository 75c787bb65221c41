name: ogbg-molhiv
about: Molecules, classified by whether they inhibit HIV replication
credit: NCI DTP AIDS Antiviral Screen; MoleculeNet (Wu et al. 2018); OGB (Hu et al. 2020)
source:
  reader: molhiv
  files:
  - file: molecules/HIV.csv
    url: https://deepchemdata.s3-us-west-1.amazonaws.com/datasets/HIV.csv
    sha256: 9ffa7fe57dc86c342627ee1d5255e937e2ab812393c73c4d16c697022f6e1d22
  - directory: molecules/hiv_scaffold_split
    url: https://snap.stanford.edu/ogb/data/graphproppred/csv_mol_download/hiv.zip
    root: hiv/split/scaffold
    sha256:
      train.csv.gz: 9f1e46e77897b3de3d19452cbd47c312e2844a0ec664c1c9dc897c10d12e42f0
      valid.csv.gz: eaf4d6b4630f9e689d2b203669674d0dc309673319e8ac32daa9e9ca90e2e1fa
      test.csv.gz: 27485729d83edd6f47eb3b8daff69fdb32c9df6b36b17204ef87f8dc1a30eab1
counts:
  graphs: 41127
  vertices: 1049163
  edges: 1129688
  classes: 2
features: all
metric: roc_auc
recipe: molhiv
has_official_split: true
published:  # entries without external data
- model: GIN
  score: 0.7558
  source: OGB leaderboard
- model: GIN with a virtual node
  score: 0.7707
  source: OGB leaderboard
- model: PNA
  score: 0.7905
  source: OGB leaderboard
- model: GCN+
  score: 0.8012
  source: Luo et al. 2025
- model: Random forest on Morgan fingerprints
  score: 0.806
  source: OGB leaderboard
- model: CIN
  score: 0.8094
  source: OGB leaderboard
- model: PAS with fingerprints
  score: 0.842
  source: OGB leaderboard
