name: minesweeper
about: A synthetic grid, with the cells that hold a mine as the target
credit: Platonov et al. 2023
source:
  file: heterophilous/minesweeper.npz
  url: https://raw.githubusercontent.com/yandex-research/heterophilous-graphs/a431395582e929d88271309716bea4fe24ce6318/data/minesweeper.npz
  sha256: e664c8dacf1e8ac466c2c09ed4b237bd2c5541f47a6eae9c6092cb87f16412b3
counts:
  graphs: 1
  vertices: 10000
  edges: 39402
  classes: 2
features: all
metric: roc_auc
has_official_split: true
published:  # notebooks/results.ipynb in the authors' repository
- model: No structure
  score: 0.5089
  source: Platonov et al. 2023
- model: GCN
  score: 0.8975
  source: Platonov et al. 2023
- model: GraphSAGE
  score: 0.9351
  source: Platonov et al. 2023
- model: GAT
  score: 0.9201
  source: Platonov et al. 2023
- model: GAT-sep
  score: 0.9391
  source: Platonov et al. 2023
