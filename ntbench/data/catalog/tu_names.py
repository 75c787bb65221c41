"""The names on TUDataset's index page that have no card. They tell a real name such as PTC_MM from a mistyped one."""

from itertools import product

_SINGLE_NAMES = """
    alchemy_full aspirin benzene BZR BZR_MD COIL-DEL COIL-RAG COLLAB COLORS-3 COX2 COX2_MD DBLP_v1 DD deezer_ego_nets
    DHFR DHFR_MD ER_MD ethanol Fingerprint FIRSTMM_DB FRANKENSTEIN github_stargazers KKI Letter-low Letter-med
    malonaldehyde MSRC_9 MSRC_21C naphthalene NCI109 OHSU Peking_1 PROTEINS_full PTC_FM PTC_FR PTC_MM QM9 REDDIT-BINARY
    REDDIT-MULTI-5K REDDIT-MULTI-12K reddit_threads salicylic_acid SYNTHETIC SYNTHETICnew Synthie toluene TRIANGLES
    twitch_egos TWITTER-Real-Graph-Partial uracil ZINC_full ZINC_test ZINC_train ZINC_val
"""
_CELL_LINES = "MCF-7 MOLT-4 NCI-H23 OVCAR-8 P388 PC-3 SF-295 SN12C SW-620 UACC257 Yeast"
_TOX21_ASSAYS = "AhR AR AR-LBD ARE aromatase ATAD5 ER ER-LBD HSE MMP p53 PPAR-gamma"
_TEMPORAL_NETWORKS = "dblp facebook highschool infectious mit tumblr"

TU_NAMES = (
    *_SINGLE_NAMES.split(),
    *map("".join, product(_CELL_LINES.split(), ["", "H"])),
    *map("_".join, product(["Tox21"], _TOX21_ASSAYS.split(), ["training", "testing", "evaluation"])),
    *map("_".join, product(_TEMPORAL_NETWORKS.split(), ["ct1", "ct2"])),
)
