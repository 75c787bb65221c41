"""`predict` loads new tables with the options that the experiment's data was loaded with."""

from pathlib import Path

import pytest

import ntbench
from ntbench.data.graphs.serialization import from_arrays, to_arrays
from ntbench.experiment.inference.feature_alignment import align_features, load_for_prediction

EDGES = "source;target\na;b\nc;d\n"


def write_tables(directory, vertex_table):
    Path(directory).mkdir()
    Path(directory, "nodes.csv").write_text(vertex_table)
    Path(directory, "edges.csv").write_text(EDGES)
    return directory


def load_as_stored(vertex_table, **options):
    """Return the training data as `predict` reads it from a record."""
    data = ntbench.load_dataset(write_tables("training", vertex_table), target="y", task="regression", **options)
    return from_arrays(to_arrays(data), data.task)


def test_load_for_prediction_uses_the_decimal_mark_of_the_training_data():
    training_data = load_as_stored("id;mass;y\na;850.5;1\nb;1,200;2\nc;3;4\nd;4;3\n", decimal_mark="point")
    directory = write_tables("new", "id;mass\na;1,200\nb;1,300\nc;1,400\nd;1,500\n")
    features = align_features(load_for_prediction(directory, training_data), training_data).vertex_features
    assert features.attributes[features.labels, 0].tolist() == [1200, 1300, 1400, 1500]


def test_load_for_prediction_rejects_several_components_without_the_graph_column():
    training_data = load_as_stored("id;part;el;y\na;p;C;1\nb;p;N;1\nc;q;C;2\nd;q;C;2\n", graph_column="part")
    directory = write_tables("new", "id;piece;el\na;p;C\nb;p;N\nc;q;C\nd;q;C\n")
    with pytest.raises(ntbench.NtbenchError, match="graph column 'part', but new lacks it and has 2 connected"):
        load_for_prediction(directory, training_data)
    assert len(load_for_prediction(directory, training_data, graph_column="piece")) == 2


def test_load_for_prediction_accepts_a_text_feature_with_only_markers_and_integers():
    training_data = load_as_stored("id;grade;y\na;high;1\nb;n.d.;2\nc;low;4\nd;high;3\n")
    directory = write_tables("new", "id;grade\na;n.d.\nb;n.d.\nc;1\nd;n.d.\n")
    features = align_features(load_for_prediction(directory, training_data), training_data).vertex_features
    trained_features = training_data.vertex_features
    assert features.categories[features.labels[0]] == trained_features.categories[trained_features.labels[1]]
