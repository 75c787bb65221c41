name: CSL
about: Generated skip-link cycles that the Weisfeiler-Leman test cannot distinguish
credit: Murphy et al. 2019
source: csl
counts:
  graphs: 150
  vertices: 6150
  edges: 12300
  classes: 10
features: labels
metric: accuracy
