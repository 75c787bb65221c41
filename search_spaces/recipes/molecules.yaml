# The recipe of every graph-level dataset from SMILES or SDF whose card names no other.
epochs: 200
repeats: 3
params:
  # The kernels' values were chosen by cross-validation without the test sets of BACE, BBBP, ESOL, FreeSolv and
  # MoleculeACE.
  wl-oa: &wl-kernel
    depth: 2
    edge_labels: true
    coarse_labels: true
    pair_hops: 12
    similarity: tanimoto
    c: 5
    epsilon: 0.02
  wl-subtree: *wl-kernel
  nt-oa: &nt-kernel
    <<: *wl-kernel
    k: 0
    closure_labels: true
  nt-subtree: *nt-kernel
