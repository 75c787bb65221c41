name: MoleculeACE
about: A suite of 30 sets of molecules with activity cliffs, with their potency as the target
credit: MoleculeACE (van Tilborg et al. 2022); ChEMBL
source:
  reader: moleculeace
  files:
  - file: moleculeace/{name}.csv
    url: https://raw.githubusercontent.com/molML/MoleculeACE/7e6de0bd2968c56589c580f2a397f01c531ede26/MoleculeACE/Data/benchmark_data/{name}.csv
counts:
  graphs: 48714
  vertices: 1535205
  edges: 1691658
  classes: 0
features: all
metric: rmse
recipe: moleculeace
has_official_split: true
published:  # MoleculeACE/Data/results/MoleculeACE_results.csv in the authors' repository
- model: SVM on ECFP
  score: 0.6712
  source: van Tilborg et al. 2022
- model: Random forest on ECFP
  score: 0.7000
  source: van Tilborg et al. 2022
- model: GCN
  score: 0.9140
  source: van Tilborg et al. 2022
- model: GAT
  score: 0.9465
  source: van Tilborg et al. 2022
- model: MPNN
  score: 1.0944
  source: van Tilborg et al. 2022
- model: Attentive FP
  score: 1.1864
  source: van Tilborg et al. 2022
members:
- name: CHEMBL1862_Ki
  about: Molecules, with their pKi for the kinase ABL1 as the target
  sha256: c69adcbb021591ba2c564df1e9eb55d465b3c51e78d0237ec0527942eb20cfdb
  counts: {graphs: 794, vertices: 21414, edges: 23800, classes: 0}
  scores: [0.7736, 0.8051, 0.9416, 0.9869, 0.9477, 1.3474]
- name: CHEMBL1871_Ki
  about: Molecules, with their pKi for the androgen receptor as the target
  sha256: 49d7f824fdbbc1c87fc69e239934558ac7e8612ca4c7e034314600b0b7c51821
  counts: {graphs: 659, vertices: 21759, edges: 23467, classes: 0}
  scores: [0.6649, 0.6600, 0.7689, 0.7984, 1.0583, 1.1428]
- name: CHEMBL2034_Ki
  about: Molecules, with their pKi for the glucocorticoid receptor as the target
  sha256: 9b9f4cca381cfd9e240603b0af24d9de742e421b984daf08c7c2458132eb3e4b
  counts: {graphs: 750, vertices: 23740, edges: 26472, classes: 0}
  scores: [0.6737, 0.7269, 0.8100, 0.8091, 0.9048, 0.9309]
- name: CHEMBL2047_EC50
  about: Molecules, with their pEC50 for the farnesoid X receptor as the target
  sha256: db8946f3daa245ad3e03576aca1e6ea44eda560abd9f730090762a6b68cc8c39
  counts: {graphs: 631, vertices: 20953, edges: 22873, classes: 0}
  scores: [0.6136, 0.6275, 0.7973, 0.8403, 1.0302, 0.9703]
- name: CHEMBL204_Ki
  about: Molecules, with their pKi for thrombin as the target
  sha256: 54da2410087fb6a7d39e327e06af9b63044121bffbae9e3a8b61589217544e05
  counts: {graphs: 2754, vertices: 97521, edges: 104832, classes: 0}
  scores: [0.7231, 0.7628, 1.0563, 1.1377, 1.4584, 1.5527]
- name: CHEMBL2147_Ki
  about: Molecules, with their pKi for the kinase PIM1 as the target
  sha256: 33a1ff7d4b2a9ca684550b74148a2e0674e0810b48a7d8deacf44881b00d2b2a
  counts: {graphs: 1456, vertices: 39829, edges: 44446, classes: 0}
  scores: [0.5762, 0.6616, 0.8400, 0.9661, 1.0245, 1.9063]
- name: CHEMBL214_Ki
  about: Molecules, with their pKi for the serotonin 1a receptor as the target
  sha256: 6d412099986b7b9769d878a6fd9a6cf137f257455a87610a4f35b00daa86758f
  counts: {graphs: 3317, vertices: 97790, edges: 108390, classes: 0}
  scores: [0.6345, 0.7003, 1.0068, 1.0510, 1.1833, 1.0832]
- name: CHEMBL218_EC50
  about: Molecules, with their pEC50 for cannabinoid receptor 1 as the target
  sha256: 2cad0b9bde956e6ce9b0cff150f674270bebf4c52afce7aaa74abdaaccc192c2
  counts: {graphs: 1031, vertices: 33124, edges: 36414, classes: 0}
  scores: [0.7190, 0.7055, 0.9276, 0.9569, 1.0531, 1.0459]
- name: CHEMBL219_Ki
  about: Molecules, with their pKi for the dopamine D4 receptor as the target
  sha256: 12bdaa25aff44ec4abef3b09199338405074ef39677843b7f46a006b8938f307
  counts: {graphs: 1865, vertices: 51990, edges: 57302, classes: 0}
  scores: [0.7096, 0.7227, 1.0263, 0.9790, 0.9030, 0.9523]
- name: CHEMBL228_Ki
  about: Molecules, with their pKi for the serotonin transporter as the target
  sha256: 7251c50e7eb40080edb762b3ee5bd37e10046ea121a52ff8e0e9eb0a7a0b76c2
  counts: {graphs: 1704, vertices: 44845, edges: 49489, classes: 0}
  scores: [0.6621, 0.7093, 0.9583, 1.0265, 0.9995, 1.1923]
- name: CHEMBL231_Ki
  about: Molecules, with their pKi for the histamine H1 receptor as the target
  sha256: 878adc58fce97794d5df1352c2f17631906007d8228c7f7f132360e49e811260
  counts: {graphs: 973, vertices: 28124, edges: 30971, classes: 0}
  scores: [0.7503, 0.8215, 0.8783, 0.9909, 1.3047, 1.2615]
- name: CHEMBL233_Ki
  about: Molecules, with their pKi for the mu opioid receptor as the target
  sha256: 1bcbc97887a9dbffd51088fd3a77bd66b65ff9d050046a4dfc0003bae85b5670
  counts: {graphs: 3142, vertices: 110559, edges: 123567, classes: 0}
  scores: [0.7742, 0.8007, 1.0561, 1.0659, 1.0740, 1.2106]
- name: CHEMBL234_Ki
  about: Molecules, with their pKi for the dopamine D3 receptor as the target
  sha256: 447d38f659b86c7177f022b16f028db6828ab09c80051e74dad420168970f657
  counts: {graphs: 3657, vertices: 109823, edges: 121379, classes: 0}
  scores: [0.6217, 0.6600, 0.9344, 0.9499, 0.9586, 0.8850]
- name: CHEMBL235_EC50
  about: Molecules, with their pEC50 for PPAR gamma as the target
  sha256: 48f9eae7eea5e1241fbd2bb8d936a323a93562275c4d4de746d644d76dadb66e
  counts: {graphs: 2349, vertices: 77677, edges: 83981, classes: 0}
  scores: [0.6397, 0.6385, 0.9008, 0.8692, 1.0579, 1.2019]
- name: CHEMBL236_Ki
  about: Molecules, with their pKi for the delta opioid receptor as the target
  sha256: c40c6e987e6caf5019faf7aa19eee82ec9b500d51650d031bab473c6425601ee
  counts: {graphs: 2598, vertices: 98598, edges: 109769, classes: 0}
  scores: [0.6981, 0.7108, 0.9425, 1.0023, 1.3639, 1.3705]
- name: CHEMBL237_EC50
  about: Molecules, with their pEC50 for the kappa opioid receptor as the target
  sha256: dd5ef9a0cf3157f337b520d271d18ffd58bd4df2436203e4ccb1b241cfa6c9e7
  counts: {graphs: 955, vertices: 33791, edges: 37988, classes: 0}
  scores: [0.7200, 0.7620, 1.1316, 1.1029, 1.4020, 1.3606]
- name: CHEMBL237_Ki
  about: Molecules, with their pKi for the kappa opioid receptor as the target
  sha256: 20474e12e78596d28cd238cfde693dd476d29797c54efcb60ff0276c345592f1
  counts: {graphs: 2603, vertices: 90686, edges: 102028, classes: 0}
  scores: [0.6771, 0.7288, 1.1119, 1.0850, 1.0528, 1.3104]
- name: CHEMBL238_Ki
  about: Molecules, with their pKi for the dopamine transporter as the target
  sha256: 305d33df171e112c1cd75855c12377b0096e4e3726b910339169b1ab982a2c05
  counts: {graphs: 1052, vertices: 25393, edges: 27826, classes: 0}
  scores: [0.6101, 0.6247, 0.9370, 0.9276, 1.1417, 1.2157]
- name: CHEMBL239_EC50
  about: Molecules, with their pEC50 for PPAR alpha as the target
  sha256: bbba9d4fdbd8cda84eb66a4fdc07af989454ff85a9f182a86d14fa94543cae41
  counts: {graphs: 1721, vertices: 55052, edges: 59162, classes: 0}
  scores: [0.6776, 0.6890, 0.9055, 0.9016, 1.2883, 1.3611]
- name: CHEMBL244_Ki
  about: Molecules, with their pKi for coagulation factor X as the target
  sha256: b296c5956c9b3659fa039f057ebcb617919acd759c9255ed72bee917d99b4ef2
  counts: {graphs: 3097, vertices: 109358, edges: 119260, classes: 0}
  scores: [0.7152, 0.7407, 1.0745, 1.0881, 1.6595, 1.7060]
- name: CHEMBL262_Ki
  about: Molecules, with their pKi for glycogen synthase kinase-3 beta as the target
  sha256: 8b6df9f67a87855d4fda89d1bd977cf2f3b71327387d2e0ba6c8673640fb94dd
  counts: {graphs: 856, vertices: 21877, edges: 24232, classes: 0}
  scores: [0.7236, 0.7212, 0.9337, 0.9943, 1.0213, 1.1158]
- name: CHEMBL264_Ki
  about: Molecules, with their pKi for the histamine H3 receptor as the target
  sha256: 4c70fb8a6292a07ab4d65c805d967ac14a38b730bc9422ac0f133af33d899bcb
  counts: {graphs: 2862, vertices: 76507, edges: 84231, classes: 0}
  scores: [0.6150, 0.6586, 0.8553, 0.8958, 1.0822, 1.1024]
- name: CHEMBL2835_Ki
  about: Molecules, with their pKi for Janus kinase 1 as the target
  sha256: 0c2226e533a9aad3ce59c48f90fca3b13910764dbc030ae4cdcb2f656cad5ec6
  counts: {graphs: 615, vertices: 22753, edges: 25262, classes: 0}
  scores: [0.4198, 0.3876, 0.5052, 0.5554, 0.6679, 0.7473]
- name: CHEMBL287_Ki
  about: Molecules, with their pKi for the sigma opioid receptor as the target
  sha256: e857875848bb64dc6e327e6c42fe9fd36526bbee1b976de4521b55c4c6629894
  counts: {graphs: 1328, vertices: 32440, edges: 35578, classes: 0}
  scores: [0.7142, 0.7758, 0.8861, 0.9470, 0.9267, 1.1485]
- name: CHEMBL2971_Ki
  about: Molecules, with their pKi for Janus kinase 2 as the target
  sha256: 4c83bb693523b6e4e1187482d603a4392c9299a2a21b031ddae85a9bb89d2e02
  counts: {graphs: 976, vertices: 32096, edges: 35632, classes: 0}
  scores: [0.6050, 0.6297, 0.7806, 0.8026, 0.9727, 1.0907]
- name: CHEMBL3979_EC50
  about: Molecules, with their pEC50 for PPAR delta as the target
  sha256: c351194eefbac48e0d4315cce44ff6731fc0b6a9a4d851e7b47cf9a81fd8cced
  counts: {graphs: 1125, vertices: 37422, edges: 40232, classes: 0}
  scores: [0.6295, 0.6497, 0.8120, 0.9232, 1.1831, 1.0797]
- name: CHEMBL4005_Ki
  about: Molecules, with their pKi for PI3-kinase p110-alpha as the target
  sha256: 1483dad125d5d37719c5524d6b63bac93be6e7114f892a0d131ebc35f72632f7
  counts: {graphs: 960, vertices: 30133, edges: 33607, classes: 0}
  scores: [0.6462, 0.6475, 0.8752, 0.8613, 0.9978, 1.0592]
- name: CHEMBL4203_Ki
  about: Molecules, with their pKi for the kinase CLK4 as the target
  sha256: f056efe7d24b98b789281ec07adb7a0118683ba5d8833c9fa296ddf8b438e3b2
  counts: {graphs: 731, vertices: 17829, edges: 19722, classes: 0}
  scores: [0.8798, 0.8816, 0.9747, 1.0039, 1.0564, 1.0617]
- name: CHEMBL4616_EC50
  about: Molecules, with their pEC50 for the ghrelin receptor as the target
  sha256: d3690225e5a2000a4e34b5958be55674c892f0d7d8a6a3bc13a8ebb10c46b6a3
  counts: {graphs: 682, vertices: 26452, edges: 28473, classes: 0}
  scores: [0.6353, 0.6816, 0.8674, 0.8734, 0.9345, 0.9467]
- name: CHEMBL4792_Ki
  about: Molecules, with their pKi for orexin receptor 2 as the target
  sha256: 7fca442ad925803a72f9285b01d28a7b32372466a61183a0d5f2cdc4be90eb5e
  counts: {graphs: 1471, vertices: 45670, edges: 51273, classes: 0}
  scores: [0.6334, 0.7086, 0.9226, 1.0036, 1.1221, 1.2335]
