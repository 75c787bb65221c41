name: tolokers
about: Crowd workers who share tasks, with those who were banned as the target
credit: Toloka; Platonov et al. 2023
source:
  file: heterophilous/tolokers.npz
  url: https://raw.githubusercontent.com/yandex-research/heterophilous-graphs/a431395582e929d88271309716bea4fe24ce6318/data/tolokers.npz
  sha256: dacf3ac94cec53d03cd2adb5255c08b33dee1656c33ca8164a464bd9450a1667
counts:
  graphs: 1
  vertices: 11758
  edges: 519000
  classes: 2
features: all
metric: roc_auc
has_official_split: true
published:  # notebooks/results.ipynb in the authors' repository
- model: No structure
  score: 0.7295
  source: Platonov et al. 2023
- model: GCN
  score: 0.8364
  source: Platonov et al. 2023
- model: GraphSAGE
  score: 0.8243
  source: Platonov et al. 2023
- model: GAT
  score: 0.837
  source: Platonov et al. 2023
- model: GAT-sep
  score: 0.8378
  source: Platonov et al. 2023
