"""The catalog's benchmarks with an official split, compared with independent copies of their data."""

import gzip
import hashlib
import os
import pickle
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ntbench import NtbenchError, from_smiles, load_dataset
from ntbench.data.catalog.benchmarks import BENCHMARK_READERS
from ntbench.data.catalog.benchmarks.csv_columns import read_csv_columns
from ntbench.data.catalog.benchmarks.ogb_molecules import load_ogb_molecules
from ntbench.data.catalog.benchmarks.peptides import read_split_indices
from ntbench.data.catalog.cards import find_card, find_suite, list_suites
from ntbench.data.catalog.download import ArchiveDownload
from ntbench.data.graphs.molecules import compute_molecule_keys, compute_morgan_counts, parse_ogb_molecules
from ntbench.data.schema.builder import build_dataset
from ntbench.data.schema.options import LoadOptions
from ntbench.data.splitting.partition import make_partition

HYPERVALENT_SMILES = "O=C1O[Al]23(OC1=O)(OC(=O)C(=O)O2)OC(=O)C(=O)O3"  # from ogbg-molhiv


@pytest.fixture(autouse=True)
def user_cache(tmp_path, monkeypatch):
    path = tmp_path / "user-cache"
    monkeypatch.setattr("pooch.os_cache", lambda name: path)
    return path


def read_benchmark(reader, *paths, **options):
    options = LoadOptions.parse(options)
    return build_dataset(BENCHMARK_READERS[reader](list(map(Path, paths)), options), options)


def make_default_partition(data, fold_count=None):
    return make_partition(data, None, fold_count, default_fold_count=10, seed=0)


def count_distinct_rows(*columns):
    return len(pd.DataFrame(dict(enumerate(map(np.asarray, columns)))).drop_duplicates())


def test_zinc_matches_its_tables(real_data):
    data = load_dataset("ZINC")
    graphs, nodes, edges = (
        pd.read_csv(real_data / "zinc/tables" / name) for name in ("graphs.csv", "nodes.csv.gz", "edges.csv.gz")
    )
    np.testing.assert_array_equal(np.diff(data.graph_offsets), np.bincount(nodes.graph))
    np.testing.assert_allclose(data.targets.ravel(), graphs.y, rtol=1e-6)
    assert count_distinct_rows(data.vertex_features.labels, nodes.atom) == nodes.atom.nunique()
    assert data.vertex_features.num_labels == nodes.atom.nunique()

    edges[["source", "target"]] += data.graph_offsets[edges.graph, None]
    arcs = pd.concat([edges, edges.rename(columns={"source": "target", "target": "source"})])
    arcs = arcs.drop_duplicates().sort_values(["target", "source"])
    np.testing.assert_array_equal(data.get_arcs(), [arcs.source, arcs.target])
    assert count_distinct_rows(data.edge_features.labels, arcs.bond) == 3
    assert data.edge_features.num_labels == 3

    partition = make_default_partition(data)
    (fold,) = partition.folds
    assert partition.source == "published"
    assert [len(fold.train), len(fold.validation), len(fold.test)] == [10_000, 1_000, 1_000]
    np.testing.assert_array_equal(fold.train, np.flatnonzero(graphs.split == "train"))
    np.testing.assert_array_equal(fold.test, np.flatnonzero(graphs.split == "test"))


def test_moleculeace_member_has_official_test_set_and_one_target(real_data):
    data = load_dataset("chembl2835_ki")
    table = pd.read_csv(real_data / "moleculeace/CHEMBL2835_Ki.csv")
    assert data.get_counts() == find_card("CHEMBL2835_Ki").counts
    assert data.smiles == tuple(table.smiles)
    assert data.has_card_features
    np.testing.assert_allclose(data.targets.ravel(), 9 - np.log10(table["exp_mean [nM]"]))
    with pytest.raises(NtbenchError, match="no column 'cliff_mol'"):
        load_dataset("CHEMBL2835_Ki", target="cliff_mol")

    partition = make_default_partition(data)
    (fold,) = partition.folds
    assert partition.source == "published"
    assert len(fold.validation) == pytest.approx(49, abs=3)
    assert sorted(fold.test) == list(np.flatnonzero(table.split == "test"))
    assert sorted([*fold.train, *fold.validation]) == list(np.flatnonzero(table.split == "train"))


def test_official_split_does_not_depend_on_metric(real_data):
    expected = make_default_partition(load_dataset("CHEMBL2835_Ki"))
    data = load_dataset("CHEMBL2835_Ki", metric="mae")
    actual = make_default_partition(data)
    assert data.card is None
    assert actual.source == "published"
    np.testing.assert_array_equal(actual.folds[0].validation, expected.folds[0].validation)


def test_unscorable_official_split_suggests_new_folds():
    split = ["train"] * 4 + ["validation"] * 2 + ["test"] * 2
    data = from_smiles(["C" * size for size in range(1, 9)], [0, 1, 0, 1, 0, 1, 1, 1], split=split)
    data = replace(data, split_config=replace(data.split_config, source="published"))
    with pytest.raises(NtbenchError, match="pass --split-column none"):
        make_default_partition(data)


def test_moleculeace_cards_match_files_and_published_results(real_data):
    (suite,) = list_suites()
    results = pd.read_csv(real_data / "moleculeace/MoleculeACE_results.csv")
    scores = results.pivot_table("rmse", "dataset", ["algorithm", "descriptor"])
    scores = scores[[("SVM", "ECFP"), ("RF", "ECFP"), *((name, "GRAPH") for name in ("GCN", "GAT", "MPNN", "AFP"))]]
    assert sorted(find_suite("moleculeace")) == sorted(scores.index)
    assert [entry.score for entry in suite.summary.published] == pytest.approx(list(scores.mean()), abs=5e-5)
    assert suite.summary.counts["graphs"] == sum(card.counts["graphs"] for card in suite.members)
    for card in suite.members:
        (download,) = card.source.files
        assert len(download.load(pd.read_csv)) == card.counts["graphs"]
        assert [entry.score for entry in card.published] == pytest.approx(list(scores.loc[card.name]), abs=5e-5)


def test_load_dataset_rejects_suite():
    with pytest.raises(NtbenchError, match=r"suite of 30 datasets\. Name one of them, such as CHEMBL1862_Ki"):
        load_dataset("MoleculeACE")
    with pytest.raises(NtbenchError, match="Did you mean 'MoleculeACE'"):
        load_dataset("MoleculeAEC")


def test_other_folds_and_features_are_not_called_published(real_data):
    assert make_default_partition(load_dataset("ogbg-molfreesolv", split_column="none")).source == "scaffold"
    assert load_dataset("ogbg-molfreesolv", groups="scaffold").split_config.source == ""
    assert not load_dataset("ogbg-molfreesolv", features="labels").has_card_features


@pytest.mark.parametrize("name", ["ogbg-molbace", "ogbg-molbbbp", "ogbg-molesol", "ogbg-molfreesolv"])
def test_ogb_card_uses_scaffold_split(real_data, name):
    partition = make_default_partition(load_dataset(name))
    (fold,) = partition.folds
    assert partition.source == "published"
    for key, indices in {"train": fold.train, "valid": fold.validation, "test": fold.test}.items():
        path = real_data / "molecules" / name.replace("-", "_") / f"split/scaffold/{key}.csv.gz"
        assert list(indices) == sorted(np.loadtxt(path, int))


def test_heterophilous_card_is_published_only_with_all_ten_splits(real_data):
    data = load_dataset("minesweeper")
    partition = make_default_partition(data)
    with np.load(real_data / "heterophilous/minesweeper.npz") as arrays:
        expected = [np.flatnonzero(mask).tolist() for mask in arrays["test_masks"]]
    assert [fold.test.tolist() for fold in partition.folds] == expected
    assert partition.source == "published"
    assert make_default_partition(data, fold_count=3).source == "supplied"


def test_parse_ogb_molecules_encodes_same_features_as_ogb(real_data):
    data = load_dataset("ogbg-molbace")
    molecules = parse_ogb_molecules(data.smiles[:200])
    atoms = np.concatenate([molecule.atoms for molecule in molecules])
    bonds = np.concatenate([molecule.bonds[:, 2:] for molecule in molecules])
    for actual, stem in [(atoms, "node-feat"), (bonds, "edge-feat")]:
        expected = pd.read_csv(real_data / f"molecules/ogbg_molbace/raw/{stem}.csv.gz", header=None, nrows=len(actual))
        for actual_column, expected_column in zip(actual.T, expected.to_numpy().T, strict=True):
            pair_count = count_distinct_rows(actual_column, expected_column)
            assert pair_count == len(set(actual_column)) == len(set(expected_column))


def test_molhiv_reader_keeps_invalid_valence_and_omits_activity():
    rows = ["smiles,activity,HIV_active", "CCO,CI,0", f"{HYPERVALENT_SMILES},CA,1", "CCN.Cl,CM,1"]
    Path("HIV.csv").write_bytes("\r\r\n".join(rows).encode())
    Path("split").mkdir()
    for index, key in enumerate(["test", "train", "valid"]):
        Path(f"split/{key}.csv.gz").write_bytes(gzip.compress(b"%d\n" % index))

    data = read_benchmark("molhiv", "HIV.csv", "split")

    assert np.diff(data.graph_offsets).tolist() == [3, 19, 4]
    assert data.targets.tolist() == [0, 1, 1]
    assert data.split_config.folds[0].train.tolist() == [1]
    assert data.provenance.inputs == from_smiles(["C"]).provenance.inputs
    assert compute_morgan_counts(data.smiles, radius=1, size=64).any(axis=1).all()
    with pytest.raises(NtbenchError, match="no column 'activity'"):
        read_benchmark("molhiv", "HIV.csv", "split", target="activity")


@pytest.mark.parametrize("as_written", [True, False])
def test_molecules_with_invalid_valence_have_scaffolds(as_written):
    keys = compute_molecule_keys(("C[B]1(C)(C)CCC1", "CC[B]1(C)(C)CCC1", HYPERVALENT_SMILES), as_written=as_written)
    assert len(set(keys.scaffolds)) == 2
    assert len(set(keys.skeletons)) == 3


def test_users_molecule_with_invalid_valence_is_skipped():
    assert len(from_smiles(["CCO", HYPERVALENT_SMILES])) == 1


def test_molhiv_files_have_published_sizes(real_data):
    table_download, split_download = find_card("ogbg-molhiv").source.files
    table = table_download.load(read_csv_columns)
    split_directory = split_download.load(Path)
    is_active = np.array(table["HIV_active"], int)
    subsets = [np.loadtxt(split_directory / f"{key}.csv.gz", int) for key in ("train", "valid", "test")]
    assert len(is_active) == 41_127
    assert [len(indices) for indices in subsets] == [32_901, 4_113, 4_113]
    assert HYPERVALENT_SMILES in table["smiles"]


def test_peptides_split_partitions_its_table(real_data):
    table_download, split_download = find_card("Peptides-func").source.files
    subsets = split_download.load(read_split_indices)
    assert [len(indices) for indices in subsets] == [10_873, 2_331, 2_331]
    assert sorted(np.concatenate(subsets)) == list(range(len(table_download.load(read_csv_columns)["smiles"])))


def test_peptides_reader_decodes_split_without_unpickling():
    class CreatesFile:
        def __reduce__(self):
            return Path.touch, (Path("unpickled"),)

    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=(120, 10))
    table = pd.DataFrame({"smiles": "N[C@@H](C)C(=O)O", "labels": map(str, labels.tolist())})
    table.to_csv("peptides.csv.gz")
    split = dict(zip(["test", "train", "val"], rng.permutation(120).reshape(3, -1), strict=True))
    Path("split.pickle").write_bytes(pickle.dumps(split | {"other": CreatesFile()}, protocol=4))

    data = read_benchmark("peptides", "peptides.csv.gz", "split.pickle")

    (fold,) = data.split_config.folds
    assert data.task.kind == "multi-label"
    np.testing.assert_array_equal(data.targets, labels)
    assert fold.validation.tolist() == sorted(split["val"])
    assert fold.test.tolist() == sorted(split["test"])
    assert not Path("unpickled").exists()


def test_load_ogb_molecules_parses_once_unless_cache_is_corrupt(user_cache, monkeypatch):
    calls = []

    def record_call(smiles):
        calls.append(smiles)
        return parse_ogb_molecules(smiles)

    monkeypatch.setattr("ntbench.data.graphs.molecules.parse_ogb_molecules", record_call)
    expected = load_ogb_molecules(["CCO", "N"], LoadOptions())
    np.testing.assert_equal(load_ogb_molecules(["CCO", "N"], LoadOptions()), expected)
    assert len(calls) == 1

    (path,) = user_cache.rglob("*.npz")
    path.write_bytes(path.read_bytes()[:100])
    np.testing.assert_equal(load_ogb_molecules(["CCO", "N"], LoadOptions()), expected)
    assert len(calls) == 2
    assert load_ogb_molecules(["CC", "N"], LoadOptions()).atom_counts.tolist() == [2, 1]


@pytest.mark.parametrize("attribute", ["RDKIT_VERSION", "__file__"])
def test_load_ogb_molecules_parses_again_after_rdkit_or_parser_changes(attribute, user_cache, monkeypatch):
    load_ogb_molecules(["CCO"], LoadOptions())
    Path("changed.py").write_text("# another parser")
    monkeypatch.setattr(f"ntbench.data.graphs.molecules.{attribute}", "changed.py")
    load_ogb_molecules(["CCO"], LoadOptions())
    assert len(list(user_cache.rglob("*.npz"))) == 2


def test_load_ogb_molecules_needs_no_writable_cache(user_cache):
    user_cache.touch()
    assert load_ogb_molecules(["CCO"], LoadOptions()).atom_counts.tolist() == [3]


ARCHIVE_FILES = {"raw/a.csv.gz": gzip.compress(b"1\n"), "b.txt": b"2\n"}


def make_archive_download(url):
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in ARCHIVE_FILES.items()}
    return ArchiveDownload(directory="molecules/toy", url=url, root="root", sha256=hashes)


def serve_archive(mirror, monkeypatch, files):
    """Return a download whose own URL, rather than a mirror, has an archive of `files`."""
    with zipfile.ZipFile("toy.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(f"root/{name}", content)
    mirror.serve_file("toy.zip", "toy.zip")
    download = make_archive_download(f"{os.environ['NTBENCH_MIRROR']}/toy.zip")
    monkeypatch.delenv("NTBENCH_MIRROR")
    return download


def read_files(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_archive_download_extracts_listed_files_once(mirror, monkeypatch):
    download = serve_archive(mirror, monkeypatch, ARCHIVE_FILES | {"unlisted.txt": b""})
    assert download.load(read_files) == ARCHIVE_FILES
    assert download.load(read_files) == ARCHIVE_FILES
    assert mirror.requests == ["/toy.zip"]

    Path("cache/molecules/toy/b.txt").write_text("3")
    with pytest.raises(NtbenchError, match=r"b\.txt is not the published file.*Delete"):
        download.load(read_files)


@pytest.mark.parametrize(
    ("files", "message"), [(ARCHIVE_FILES | {"b.txt": b"3"}, "SHA-256 differs"), ({"b.txt": b"2\n"}, "lacks root/raw")]
)
def test_archive_download_caches_nothing_from_other_archive(mirror, monkeypatch, files, message):
    download = serve_archive(mirror, monkeypatch, files)
    with pytest.raises(NtbenchError, match=f"{message}.*Extract its directory root by hand"):
        download.load(read_files)
    assert read_files(Path("cache")) == {}


def test_archive_download_gets_extracted_files_from_mirror(mirror):
    for name, content in ARCHIVE_FILES.items():
        Path("served").write_bytes(content)
        mirror.serve_file(f"molecules/toy/{name}", "served")
    assert make_archive_download(url="").load(read_files) == ARCHIVE_FILES
