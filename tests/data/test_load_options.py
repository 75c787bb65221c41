"""The keywords and type hints of the public data functions."""

import inspect
import typing

import pytest

import ntbench
from ntbench.data.graphs.graphset import FromEdgesKeywords
from ntbench.data.schema.options import LoadKeywords, LoadOptions


def test_load_keywords_match_load_options_fields():
    assert LoadKeywords.__optional_keys__ == set(LoadOptions.model_fields)


def test_from_edges_keywords_include_load_keywords_except_table_columns():
    table_keywords = {"smiles", "id_column", "graph_column", "keep_fragments", "decimal_mark"}
    assert LoadKeywords.__optional_keys__ - FromEdgesKeywords.__optional_keys__ == table_keywords


@pytest.mark.parametrize(
    "function",
    [ntbench.load_dataset, ntbench.describe, ntbench.list_datasets, ntbench.GraphSet.from_edges, ntbench.Encoding.fit],
)
def test_public_function_has_resolvable_type_hints(function):
    expected = {*inspect.signature(function).parameters, "return"}
    assert set(typing.get_type_hints(function)) == expected
