name: Peptides-func
about: Peptides as graphs of atoms, with ten functional classes as labels
credit: SATPdb (Singh et al. 2016); LRGB (Dwivedi et al. 2022)
source:
  reader: peptides
  files:
  - file: peptides/peptide_multi_class_dataset.csv.gz
    url: https://raw.githubusercontent.com/benfinkelshtein/CoGNN/2494bd77a0eab6328af36b860aa2d61854f6f9e8/datasets/peptides-functional/raw/peptide_multi_class_dataset.csv.gz
    sha256: e314f7dfb1ac46ef83fe5f5aa4fe502ad4527da633b64e6b997cb0c452511de3
  - file: peptides/splits_random_stratified_peptide.pickle
    url: https://raw.githubusercontent.com/benfinkelshtein/CoGNN/2494bd77a0eab6328af36b860aa2d61854f6f9e8/datasets/peptides-functional/splits_random_stratified_peptide.pickle
    sha256: 4573079852cce8867ad2d734c5dd22d77538bbe9f628223a8d4b3b531f6fffd0
counts:
  graphs: 15535
  vertices: 2344859
  edges: 2386987
  classes: 0
features: all
metric: average_precision
recipe: peptides
has_official_split: true
published:
- model: GINE
  score: 0.5498
  source: Dwivedi et al. 2022
- model: GPS
  score: 0.6535
  source: LRGB leaderboard
- model: GINE, tuned
  score: 0.6621
  source: Tönshoff et al. 2023
- model: PathNN
  score: 0.6816
  source: LRGB leaderboard
- model: GCN, tuned
  score: 0.686
  source: Tönshoff et al. 2023
- model: GRIT
  score: 0.6988
  source: LRGB leaderboard
- model: DRew-GCN
  score: 0.715
  source: LRGB leaderboard
- model: GCN+
  score: 0.7261
  source: Luo et al. 2025
