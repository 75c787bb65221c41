"""How the cells of a column are read: numbers, bounds, missing values and categories."""

import csv
import hashlib
import re
from dataclasses import replace
from io import StringIO

import numpy as np
import pytest

from ntbench import NtbenchError
from ntbench.data.schema.categories import match_categories
from ntbench.data.schema.column_values import ColumnValues
from ntbench.data.tables.numeric_table import parse_numeric_table
from ntbench.data.tables.sheet import Sheet
from ntbench.data.tables.table import DataTable


def read_column(cells, delimiter=",", decimal_mark=None, other_cell="x"):
    """Write `cells` beside a column of `other_cell`, and parse them. A `delimiter` of None stands for Excel."""
    rows = [["y", "other"], *([cell, other_cell] for cell in cells)]
    if delimiter is None:
        sheet = Sheet.from_rows("a.xlsx", rows)
    else:
        stream = StringIO()
        csv.writer(stream, delimiter=delimiter, lineterminator="\n").writerows(rows)
        sheet = Sheet.from_text("a.csv", stream.getvalue(), delimiter)
    sheet = replace(sheet, decimal_mark=decimal_mark)
    return DataTable.from_sheet(sheet, ["y"]).make_column(0, "graph").values


@pytest.mark.parametrize(
    ("cells", "delimiter", "other_cell", "expected"),
    [
        (["850", "1,200", "34,500"], ",", "2,4", [850, 1200, 34500]),
        (["0.5", "1,200"], ",", "2,4", [0.5, 1200]),
        (["1.234", "5"], ",", "2,4", [1.234, 5]),
        (["1.234", "5"], None, "2,4", [1.234, 5]),
        (["1.234", "5.600"], "\t", "x", [1.234, 5.6]),
        (["1,234", "5,600"], ";", "x", [1.234, 5.6]),
        (["1,234", "5,6"], "\t", "2.5", [1.234, 5.6]),
        (["1.200", "12.000,5"], ";", "x", [1200, 12000.5]),
        (["1,200", "<0,5", "7"], "\t", "x", [1.2, np.nan, 7]),
        (["1\u2009200", "\u22123", "\uff14\u200b"], ",", "x", [1200, -3, 4]),
    ],
)
def test_column_has_decimal_mark_of_its_own_values(cells, delimiter, other_cell, expected):
    np.testing.assert_array_equal(read_column(cells, delimiter, other_cell=other_cell).numbers, expected)


@pytest.mark.parametrize(
    ("character", "delimiter"), [(",", ";"), (",", "\t"), (",", None), (".", ";"), (".", "\t"), (".", ","), (".", None)]
)
def test_ambiguous_column_is_rejected_until_decimal_mark_is_given(character, delimiter):
    cells = ["850", f"1{character}200", f"34{character}500"]
    with pytest.raises(NtbenchError, match=rf"(line|row) 3: '{re.escape(cells[1])}' could .* --decimal-mark"):
        read_column(cells, delimiter)
    own_mark, other_mark = ("point", "comma") if character == "." else ("comma", "point")
    assert read_column(cells, delimiter, own_mark).numbers.tolist() == [850, 1.2, 34.5]
    assert read_column(cells, delimiter, other_mark).numbers.tolist() == [850, 1200, 34500]


def test_decimal_mark_option_does_not_override_unambiguous_column():
    assert read_column(["1.25", "1.200"], "\t", "comma").numbers.tolist() == [1.25, 1.2]
    assert read_column(["1.234"], None, "comma").numbers.tolist() == [1.234]


@pytest.mark.parametrize(("thousand", "decimal_mark"), [("1,000", "point"), ("1.000", "comma")])
def test_parse_numeric_table_does_not_guess_thousands_separator(thousand, decimal_mark):
    text = f"998\t999\n999\t{thousand}\n"
    with pytest.raises(NtbenchError, match=rf"line 2, column 2: '{thousand}' could .* --decimal-mark"):
        parse_numeric_table("a.txt", text)
    assert parse_numeric_table("a.txt", text, decimal_mark=decimal_mark).values[1, 1] == 1000


@pytest.mark.parametrize("text", ["1.200,3\n", "1.200\t3\n", "1.200 3\n", "1,200;3\n"])
def test_parse_numeric_table_reads_three_decimals_with_usual_mark(text):
    assert parse_numeric_table("a.txt", text).values.tolist() == [[1.2, 3]]


def test_parse_numeric_table_reads_one_column_of_decimal_commas():
    assert parse_numeric_table("a.txt", "2,5\n3,05\n").values.tolist() == [[2.5], [3.05]]
    assert parse_numeric_table("a.txt", "2,5\n3,0\n").values.tolist() == [[2, 5], [3, 0]]


def test_invalid_number_error_names_column_and_option():
    with pytest.raises(NtbenchError, match=r"line 3: 'about 2' is not .* in 'y', or pass --input"):
        read_column(["1.5", "about 2"]).get_validated_numbers()


@pytest.mark.parametrize(
    ("cells", "delimiter"),
    [
        (["5.5", "<6", "> 10,000", "<=5.2", "≥ 100", "<LOD"], ","),
        (["5,5", "<6", ">10.000,0", "≤5,2", ">=\xa0100", "<LOD"], ";"),
    ],
)
def test_parse_bounds_uses_decimal_mark_of_column(cells, delimiter):
    values = read_column(cells, delimiter)
    np.testing.assert_array_equal(values.parse_bounds().values, [np.nan, 6, 10_000, 5.2, 100, np.nan])
    assert values.parse_bounds().directions.tolist() == [0, -1, 1, -1, 1, 0]
    assert values.take(np.array([2])).parse_bounds().values.tolist() == [10_000]


def test_parse_bounds_reads_python_strings():
    values = ColumnValues.from_values("y", ["5.5", "<6", None, 7])
    np.testing.assert_array_equal(values.numbers, [5.5, np.nan, np.nan, 7])
    np.testing.assert_array_equal(values.parse_bounds().values, [np.nan, 6, np.nan, np.nan])
    with pytest.raises(NtbenchError, match=r"y\[1\]: '>10,000' could"):
        ColumnValues.from_values("y", [5, ">10,000"]).parse_bounds()


@pytest.mark.parametrize("others", [["active", "inactive"], ["Y", "N"], ["YES", "NO"], ["0", "1"], ["0.5", "2"]])
def test_markers_are_missing_values(others):
    markers = ["None", "NONE", "<NA>", "N/a", "n.a.", "Na", "-", "\u2014", "ND", "n.d.", "#VALUE!", "#DIV/0!", "#NAME?"]
    markers += ["NaT", "Unknown", "unlabeled"]
    assert read_column([*others, *markers]).missing.tolist() == [False] * 2 + [True] * len(markers)


@pytest.mark.parametrize(
    "cells",
    [
        ["C", "O", "Na", "Nd"],
        ["Na", "Nd"],
        ["Na+", "K+", "[Na]"],
        ["FE", "CL", "ND"],
        ["NY", "TX", "WA", "OH", "MI", "ND"],
        ["+", "-"],
        ["-", "=", "#"],
        ["None", "mild", "severe"],
        ["none", "toxic"],
        ["#1", "#2", "#ff0000"],
    ],
)
def test_categories_that_resemble_markers_are_not_missing(cells):
    values = read_column(cells)
    assert not values.missing.any()
    assert not values.take(np.array([len(cells) - 1])).missing.any()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["mild", "None", "severe"], "a.csv, line 3: 'None' in 'y' (1 row(s)) is read as a class."),
        (["helix", "-", "sheet"], "a.csv, line 3: '-' in 'y' (1 row(s)) is read as a missing value."),
    ],
)
def test_report_ambiguous_markers_names_decision(capsys, cells, expected):
    read_column(cells).report_ambiguous_markers("y")
    assert expected in capsys.readouterr().err


def test_spaces_and_unicode_forms_do_not_distinguish_categories():
    cells = ["très actif", "tre\u0300s actif", "très  actif", "très\xa0actif", "très actif\u200b"]
    names, _ = read_column(cells).factorize_as_text()
    assert names == ["très actif"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["26-40", "41\u201365"], True),
        (["<18", "<18", "<18", "18 to 25", "65+"], True),
        (["<1,000", "1,000-5,000"], True),
        (["none", "none", "none", "1", "2"], True),
        (["-", "-", "-", "1.5"], False),
        (["<6", "<6", "7"], False),
        (["5 nM", "10 nM"], False),
        (["1.5", "2.5", "3-4"], False),
    ],
)
def test_is_text_distinguishes_bands_from_measurements(cells, expected):
    assert read_column(cells).is_text is expected


def compute_stored_codes(texts):
    """Return the codes that a record stores for these exact spellings."""
    return np.array([2**62 + int.from_bytes(hashlib.sha256(text.encode()).digest()[:7]) for text in texts])


@pytest.mark.parametrize(
    ("training_texts", "texts", "expected_texts"),
    [
        (["True", "False"], ["TRUE", "false", "1"], ["True", "False", "True"]),
        (["TRUE", "FALSE"], ["True", "TRUE", "False"], ["TRUE", "TRUE", "FALSE"]),
        (["Co", "CO", "Fe"], ["CO", "Co", "co", "FE", "Zn"], ["CO", "Co", "co", "Fe", "Zn"]),
        (["a  b", ""], ["a  b", "N/A"], ["a  b", ""]),
    ],
)
def test_match_categories_finds_stored_spelling(training_texts, texts, expected_texts):
    codes = read_column(texts).to_category_codes()
    actual = match_categories(codes, compute_stored_codes(training_texts), texts)
    assert actual.tolist() == compute_stored_codes(expected_texts).tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y\na\n\nb\n\n\n", ["a", "", "b"]),
        ('y\n\na\n""\n', ["", "a", ""]),
        ("\n1\n\n2\n", ["", "1", "", "2"]),
    ],
)
def test_table_keeps_blank_rows_on_request(text, expected):
    table = DataTable.from_sheet(Sheet.from_text("a.csv", text, ","), ["y"], keep_blank_rows=True)
    assert table.get_texts(0).tolist() == expected
