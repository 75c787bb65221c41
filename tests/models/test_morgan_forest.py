"""The fingerprints and the stored forest of `morgan-forest`, compared with RDKit and scikit-learn."""

import numpy as np
import pytest
from rdkit import Chem
from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator
from scipy.sparse import csr_array
from sklearn.ensemble import RandomForestRegressor

from ntbench import from_smiles
from ntbench.models.classical.random_forest import fit_forest, predict_forest
from ntbench.models.plugins.registry import find_model

RADIUS = 2
BIT_COUNT = 64
SMILES = ["C" * length + suffix for length in range(1, 16) for suffix in ("O", "N", "c1ccccc1", "(=O)O")]


@pytest.fixture(scope="module")
def fingerprints():
    return find_model("morgan-forest").prepare(from_smiles(SMILES), (RADIUS, BIT_COUNT)).counts


def test_prepare_matches_rdkit_count_fingerprints(fingerprints):
    generator = GetMorganGenerator(radius=RADIUS, fpSize=BIT_COUNT)
    expected = [generator.GetCountFingerprint(Chem.MolFromSmiles(smiles)).ToList() for smiles in SMILES]
    assert fingerprints.tolist() == expected


@pytest.mark.parametrize("output_size", [1, 3])
def test_predict_forest_matches_scikit_learn(fingerprints, output_size):
    train_fingerprints = fingerprints[:40]
    targets = np.random.default_rng(0).normal(size=(len(train_fingerprints), output_size))
    reference = RandomForestRegressor(n_estimators=10, max_features=0.3, random_state=5)
    reference.fit(csr_array(train_fingerprints).astype(np.float32), targets.squeeze())
    forest = fit_forest(train_fingerprints, targets, estimators=10, feature_share=0.3, min_leaf=1, seed=5)
    actual = predict_forest(fingerprints, **forest)
    np.testing.assert_allclose(actual.squeeze(), reference.predict(fingerprints), atol=1e-6)
