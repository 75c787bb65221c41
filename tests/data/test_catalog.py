"""Dataset cards, downloads, and how `load_dataset` resolves names."""

import hashlib
import re
from pathlib import Path

import numpy as np
import pytest

from ntbench import NtbenchError, list_datasets, load_dataset
from ntbench.data.catalog.cards import find_card
from ntbench.data.catalog.download import Download
from ntbench.data.graphs.folds import read_splits
from tests.helpers.graphs import generate_molecules, write_tu, zip_directory

PINNED_CONTENT = "correct"
PINNED_DOWNLOAD = Download(file="splits/file", url="", sha256=hashlib.sha256(PINNED_CONTENT.encode()).hexdigest())
# The others take RDKit up to minutes. test_benchmarks.py covers them.
QUICKLY_LOADED_CARDS = [
    card for card in list_datasets() if not card.suite and card.name not in ("ogbg-molhiv", "Peptides-func")
]


@pytest.fixture
def toy_zip():
    return zip_directory(write_tu("source/TOY", *generate_molecules(6)))


def list_cached_files():
    return sorted(str(path) for path in Path("cache").rglob("*") if path.is_file())


def serve_text(mirror, url_path, text):
    Path("served.txt").write_text(text)
    mirror.serve_file(url_path, "served.txt")


@pytest.mark.parametrize(
    ("name", "graph_count", "vertex_count", "edge_count", "cleaned_graph_count"),
    [
        ("MUTAG", 188, 3_371, 3_721, 135),
        ("NCI1", 4_110, 122_747, 132_753, 3_785),
        ("PROTEINS", 1_113, 43_471, 81_044, 975),
        ("ENZYMES", 600, 19_580, 37_282, 595),
        ("IMDB-BINARY", 1_000, 19_773, 96_531, 493),
        ("IMDB-MULTI", 1_500, 19_502, 98_903, 321),
    ],
)
def test_card_has_published_counts(name, graph_count, vertex_count, edge_count, cleaned_graph_count):
    counts = find_card(name).counts
    assert counts["graphs"] == graph_count
    assert counts["vertices"] == vertex_count
    assert counts["edges"] == edge_count
    assert find_card(f"{name}-Cleaned").counts["graphs"] == cleaned_graph_count


@pytest.mark.parametrize("card", QUICKLY_LOADED_CARDS, ids=lambda card: card.name)
def test_load_dataset_matches_card_in_any_letter_case(real_data, card):
    data = load_dataset(card.name.swapcase())
    assert data.name == card.name
    assert data.get_counts() == card.counts
    assert data.task.metric == card.metric


@pytest.mark.parametrize("card", [card for card in list_datasets() if card.splits], ids=lambda card: card.name)
def test_published_splits_test_every_graph_once(real_data, card):
    graph_count = card.counts["graphs"]
    folds = card.splits.load(lambda path: read_splits(path, graph_count))
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(graph_count))


@pytest.mark.parametrize(
    ("name", "features", "vertex_column_count", "edge_column_count"),
    [("ENZYMES", None, 19, 0), ("ENZYMES", "labels", 1, 0), ("MUTAG", None, 1, 0), ("MUTAG", "all", 1, 1)],
)
def test_load_dataset_defaults_to_card_features(real_data, name, features, vertex_column_count, edge_column_count):
    data = load_dataset(name, features)
    assert data.vertex_features.num_columns == vertex_column_count
    assert data.edge_features.num_columns == edge_column_count


def test_load_dataset_defaults_to_all_features_for_path(real_data):
    data = load_dataset(real_data / "tu/MUTAG.zip")
    assert data.vertex_features.num_columns == 1
    assert data.edge_features.num_columns == 1


def test_load_dataset_downloads_tu_dataset_once(mirror, toy_zip):
    mirror.serve_file("tu/TOY.zip", toy_zip)
    expected = load_dataset(toy_zip).fingerprint
    assert load_dataset("TOY").fingerprint == expected
    assert load_dataset("toy").fingerprint == expected
    assert mirror.requests == ["/tu/TOY.zip"]
    assert list_cached_files() == ["cache/tu/TOY.zip"]


@pytest.mark.parametrize(
    ("response", "message"),
    [("not found", "404"), ("other dataset", "contains 6 graphs, but MUTAG has 188"), ("web page", "nor a valid zip")],
)
def test_failed_download_names_cache_path_and_caches_nothing(mirror, toy_zip, tmp_path, response, message):
    if response == "other dataset":
        mirror.serve_file("tu/MUTAG.zip", toy_zip)
    elif response == "web page":
        serve_text(mirror, "tu/MUTAG.zip", "<html>Please sign in</html>")
    with pytest.raises(NtbenchError, match=message) as error:
        load_dataset("MUTAG")
    assert f"by hand as {tmp_path / 'cache/tu/MUTAG.zip'}" in str(error.value)
    assert list_cached_files() == []


def test_failed_download_names_connection_error():
    with pytest.raises(NtbenchError, match=r"\(Connection refused\)\. Save the file by hand"):
        load_dataset("NCI1")


def test_download_verifies_hash_of_new_file(mirror):
    serve_text(mirror, PINNED_DOWNLOAD.file, "corrupted")
    with pytest.raises(NtbenchError, match="SHA-256 differs"):
        PINNED_DOWNLOAD.load(Path.read_text)
    serve_text(mirror, PINNED_DOWNLOAD.file, PINNED_CONTENT)
    assert PINNED_DOWNLOAD.load(Path.read_text) == PINNED_CONTENT


def test_download_verifies_hash_of_cached_file(mirror):
    serve_text(mirror, PINNED_DOWNLOAD.file, PINNED_CONTENT)
    PINNED_DOWNLOAD.load(Path.read_text)
    Path("cache/splits/file").write_text("corrupted")
    with pytest.raises(NtbenchError, match=r"SHA-256 differs\. Delete"):
        PINNED_DOWNLOAD.load(Path.read_text)


@pytest.mark.parametrize(
    ("data", "suggestion"),
    [
        ("MUTGA", "MUTAG"),
        ("REDIT-BINARY", "REDDIT-BINARY"),
        ("my_grpahs", "my_graphs"),
        ("assay", "assay.csv"),
        ("qm8", "qm8.sdf.gz"),
        ("assay.cvs", "assay.csv"),
        ("my_grpahs/TOY_A.txt", "my_graphs/TOY_A.txt"),
    ],
)
def test_load_dataset_suggests_similar_name_without_download(mirror, data, suggestion):
    Path("my_graphs").mkdir()
    Path("assay.csv").touch()
    Path("qm8.sdf.gz").touch()
    with pytest.raises(NtbenchError, match=re.escape(f"Did you mean '{suggestion}'?")):
        load_dataset(data)
    assert mirror.requests == []


@pytest.mark.parametrize(
    ("data", "name"), [("PTC_MM", "PTC_MM"), ("nci109", "NCI109"), ("MSRC_21C", "MSRC_21C"), ("tu:MUTAG2", "MUTAG2")]
)
def test_load_dataset_downloads_tu_name_that_resembles_card(mirror, toy_zip, data, name):
    mirror.serve_file(f"tu/{name}.zip", toy_zip)
    assert len(load_dataset(data)) == 6
    assert mirror.requests == [f"/tu/{name}.zip"]


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr("ntbench.data.catalog.download._BACKOFF_SECONDS", 0)


def test_download_retries_transient_errors(mirror, no_backoff):
    serve_text(mirror, PINNED_DOWNLOAD.file, PINNED_CONTENT)
    mirror.errors.extend([503, 429])
    assert PINNED_DOWNLOAD.load(Path.read_text) == PINNED_CONTENT
    assert len(mirror.requests) == 3


@pytest.mark.parametrize(("status", "request_count"), [(503, 4), (404, 1)])
def test_download_limits_retries(mirror, no_backoff, status, request_count):
    mirror.errors.extend([status] * 10)
    with pytest.raises(NtbenchError, match=rf"\({status} .*Save the file by hand"):
        PINNED_DOWNLOAD.load(Path.read_text)
    assert len(mirror.requests) == request_count
    assert list_cached_files() == []


def install_card(monkeypatch, name, data, **fields):
    """Replace the catalog's card `name` with one that has the counts of `data`."""
    card = find_card(name).model_copy(update={"counts": data.get_counts(), **fields})
    monkeypatch.setattr("ntbench.data.catalog.loader.find_card", lambda name: card)


@pytest.mark.parametrize(
    ("options", "metric"),
    [
        ({}, "average_precision"),
        ({"features": "all", "target": "Graph_Labels", "task": "classification"}, "average_precision"),
        ({"metric": "accuracy"}, "accuracy"),
        ({"task": "regression"}, "rmse"),
    ],
)
def test_card_fixes_metric_of_its_task(mirror, monkeypatch, toy_zip, options, metric):
    mirror.serve_file("tu/MUTAG.zip", toy_zip)
    install_card(monkeypatch, "MUTAG", load_dataset(toy_zip), metric="average_precision")
    assert load_dataset("MUTAG", **options).task.metric == metric


def test_smiles_card_keeps_fragments_and_ignores_split_column(mirror, monkeypatch):
    rows = ["CCN.Cl,1,Train", "CCO,0,Train", "CCC,1,Valid", "CCCO,0,Test"]
    serve_text(mirror, "molecules/bace.csv", "\n".join(["mol,Class,Model", *rows]))
    install_card(monkeypatch, "BACE", load_dataset("mirror/molecules/bace.csv", keep_fragments=True))
    data = load_dataset("BACE")
    assert data.num_vertices == 14
    assert data.split_config.folds == ()
    assert load_dataset("BACE", keep_fragments=False).num_vertices == 13
    assert len(load_dataset("BACE", split_column="Model").split_config.folds) == 1


def test_load_dataset_does_not_download_missing_path(mirror):
    with pytest.raises(NtbenchError, match="There is no file or directory"):
        load_dataset("../data/missing.zip")
    assert mirror.requests == []


def test_load_dataset_prefers_card_to_local_directory(capsys):
    write_tu("CSL", *generate_molecules(6))
    assert len(load_dataset("CSL")) == 150
    assert "write ./CSL" in capsys.readouterr().err
    assert len(load_dataset("./CSL")) == 6
