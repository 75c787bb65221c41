"""Text decoding, and the parser that all text formats share."""

import csv
from io import StringIO
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ntbench import NtbenchError
from ntbench.data.tables import delimited_text
from ntbench.data.tables.delimited_text import detect_delimiter, parse_cells, parse_floats
from ntbench.data.tables.numeric_table import parse_numeric_table
from ntbench.data.tables.sheet import Sheet
from ntbench.utils.files import decode_text, read_text


def test_decode_text_drops_byte_order_mark_and_normalizes_line_ends():
    assert decode_text("\ufeffa\r\nb\ré\ufffd\n".encode(), "a.csv") == "a\nb\né\ufffd\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["", "é", "id,y\nZoë,1\n", '"µM";±€\n', "charset=cp1252,[C@@H](=O)#é\n" * 500])
def test_decode_text_reads_exports_of_spreadsheets(text, encoding):
    assert decode_text(text.encode(encoding), "a.csv") == text


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")))
@example("Ã©")
@example("+/v8\x01")
def test_decode_text_never_reads_valid_utf8_as_another_encoding(text):
    assert decode_text(text.encode(), "a.csv") == text


@pytest.mark.parametrize("content", [b"\xef\xbb\xbfa\n\xe9\n", "a,b\n".encode("utf-16-le"), b"\x81\x8d"])
def test_read_text_rejects_content_that_is_not_text(content):
    Path("a.csv").write_bytes(content)
    with pytest.raises(NtbenchError, match=r"a\.csv is not text in UTF-8"):
        read_text(Path("a.csv"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a b,c\nd e,f\n", ","),
        ("1,5;2,5\n3,5;4,5\n", ";"),
        ("1,5\t2,5\n3,5\t4,5\n", "\t"),
        ("1,\t2\n3,\t4\n", ","),
        ("1  2\t\n3 4\t\n", " "),
        ('Title, with a comma\n"a,b"|c\nd|e\n', "|"),
        ("", ","),
    ],
)
def test_detect_delimiter_finds_consistent_delimiter(text, expected):
    assert detect_delimiter(text) == expected


@st.composite
def delimited_texts(draw):
    """A text of ragged and empty rows, with quoted and space-padded cells, and its delimiter."""
    delimiter = draw(st.sampled_from(",;\t| "))
    cells = st.sampled_from(["", "a", " b", 'c"d', "é", '""', '"e""f"', f' "g{delimiter} h"', '"i\n\nj"', "\ufeff"])
    rows = draw(st.lists(st.lists(cells, max_size=4), max_size=6))
    return "\n".join(delimiter.join(row) for row in rows), delimiter


@settings(max_examples=80)
@given(delimited_texts())
@example(("\ufeff\n" + "a" * 2**16 + ",b", ","))
def test_sheet_matches_standard_library_parser(text_and_delimiter):
    text, delimiter = text_and_delimiter
    sheet = Sheet.from_text("a.csv", text, delimiter)
    reader = csv.reader(StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = 1
    for row, expected in enumerate(reader):
        if any(expected):
            assert sheet.get_row(row) == [cell.strip() for cell in expected]
        elif row < len(sheet):
            assert not any(sheet.get_row(row))
        assert sheet.format_location(row) == f"a.csv, line {line_number}"
        line_number = reader.line_num + 1


@pytest.mark.parametrize("parse", [parse_cells, parse_floats])
@pytest.mark.parametrize("text", ['1,2\n"3"4,5\n', '1,2\n3,"4\n', '1,2\n3, "4\n5,6\n'])
def test_parser_rejects_stray_quote(parse, text):
    with pytest.raises(NtbenchError, match=r"a\.csv, line 2: a quotation mark is stray or never closed"):
        parse(text, ",", "a.csv")


@pytest.mark.parametrize("text", ["a,b\n" * 6, "a\nb\nc,d,e,f\n"])
def test_parse_cells_enforces_cell_limit(monkeypatch, text):
    monkeypatch.setattr(delimited_text, "MAX_CELLS", 10)
    with pytest.raises(NtbenchError, match=r"a\.csv has more than 10 cells"):
        parse_cells(text, ",", "a.csv")


@given(st.lists(st.floats(), min_size=1, max_size=4))
def test_parse_numeric_table_is_exact_with_and_without_fast_path(numbers):
    line = ";".join(map(repr, numbers))
    assert parse_floats(line, ";", "a.txt") is not None
    assert parse_floats(f"{line};", ";", "a.txt") is None
    for text in (line, f"{line};"):
        np.testing.assert_array_equal(parse_numeric_table("a.txt", text).values, [numbers])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\t 1\n\t 2\n", [[1], [2]]),
        (" \t 1\n2\n", [[1], [2]]),
        ("\t 1 2\n\t 3 4\n", [[1, 2], [3, 4]]),
        ("1 2\n3 4\n5\t6\n", [[1, 2], [3, 4], [5, 6]]),
    ],
)
def test_parse_numeric_table_accepts_mixed_tabs_and_spaces(text, expected):
    assert parse_numeric_table("a.txt", text).values.tolist() == expected


def test_parse_numeric_table_rejects_empty_first_column_of_tab_separated_file():
    with pytest.raises(NtbenchError, match=r"a\.txt, line 1, column 1: a value is missing"):
        parse_numeric_table("a.txt", "\t1\t2\n\t3\t4\n")
