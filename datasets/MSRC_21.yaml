name: MSRC_21
about: Segmented images, classified by scene
credit: Neumann et al. 2016; TUDataset (Morris et al. 2020)
source:
  file: tu/MSRC_21.zip
  url: https://www.chrsmrrs.com/graphkerneldatasets/MSRC_21.zip
counts:
  graphs: 563
  vertices: 43644
  edges: 111656
  classes: 20
features: labels
metric: accuracy
