# Peptides-func.
include: molecules
params:
  # The peptides exceed the kernels' limit on vertex pairs.
  wl-oa.pair_hops: 0
  wl-subtree.pair_hops: 0
  nt-oa.pair_hops: 0
  nt-subtree.pair_hops: 0
