name: PTC_MR
about: Molecules, classified by carcinogenicity in male rats
credit: Helma et al. 2001; Kriege and Mutzel 2012; TUDataset (Morris et al. 2020)
source:
  file: tu/PTC_MR.zip
  url: https://www.chrsmrrs.com/graphkerneldatasets/PTC_MR.zip
counts:
  graphs: 344
  vertices: 4915
  edges: 5054
  classes: 2
features: labels
metric: accuracy
