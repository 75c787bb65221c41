"""Tables on standard output."""

from ntbench.cli.output import print_table


def test_print_table_aligns_integers_right_and_text_left(capsys):
    print_table(["Name", "Count", "Note"], [["a", 12345, "first"], ["longer", 7, ""]])
    assert capsys.readouterr().out.splitlines() == [
        "Name     Count  Note",
        "------  ------  -----",
        "a       12,345  first",
        "longer       7",
    ]


def test_print_table_prints_cells_literally_in_narrow_color_terminal(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("FORCE_COLOR", "1")
    text = "[bold]x[/red] :smile: \\[y] " + "long " * 100 + "end"
    print_table([text, "B"], [[text, "1.5"]], align="lr")
    assert capsys.readouterr().out.splitlines() == [f"{text}    B", f"{'-' * len(text)}  ---", f"{text}  1.5"]
