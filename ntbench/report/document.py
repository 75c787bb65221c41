"""The blocks of a report. They hold unescaped text and are independent of the output format."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Bold(str):
    """A table cell whose model is significantly ahead of every model that it was paired with."""


@dataclass(frozen=True)
class Heading:
    """A heading. The document's title has `level` 1."""

    text: str
    level: int


@dataclass(frozen=True)
class Paragraph:
    """A paragraph of text. A `prominent` one is highlighted, like a verdict."""

    text: str
    prominent: bool = False


@dataclass(frozen=True)
class Code:
    """Preformatted text, such as a command line."""

    text: str


@dataclass(frozen=True)
class ReportTable:
    """A table of formatted cells, which is also written to `tables/{name}.tex`."""

    name: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    align: str  # one character per column: "l" for left or "r" for right
    notes: tuple[str, ...] = ()

    @classmethod
    def from_rows(
        cls, name: str, caption: str, rows: list[dict[str, str]], left_aligned: set[str], *notes: str
    ) -> Self:
        """Build a table like `from_columns`, from each row's cells by column title. Only the first must be complete."""
        columns = {title: [row.get(title, "") for row in rows] for title in rows[0]}
        return cls.from_columns(name, caption, columns, left_aligned, *notes)

    @classmethod
    def from_columns(
        cls, name: str, caption: str, columns: dict[str, list[str]], left_aligned: set[str], *notes: str
    ) -> Self:
        """Build a table from the cells under each column title, omitting columns whose cells are all empty.

        The first column and those in `left_aligned` are aligned left, and the others right.
        """
        header = [title for title, cells in columns.items() if any(cells)]
        rows = [list(row) for row in zip(*(columns[title] for title in header), strict=True)]
        align = "".join("l" if index == 0 or title in left_aligned else "r" for index, title in enumerate(header))
        return cls(name, caption, header, rows, align, notes)

    def get_footnotes(self, bold_marker: str = "Bold") -> list[str]:
        """Return `notes`, preceded by an explanation of `bold_marker` if any cell is `Bold`."""
        if not any(isinstance(cell, Bold) for row in self.rows for cell in row):
            return list(self.notes)
        explanation = f"{bold_marker}: ahead of every model that it was paired with, at a Holm-adjusted p below 0.05."
        return [explanation, *self.notes]


@dataclass(frozen=True)
class Chart:
    """A matplotlib figure with its caption."""

    name: str
    caption: str
    figure: Figure

    def get_path(self, extension: str) -> str:
        """Return the path of the figure's file, relative to the report's directory."""
        return f"figures/{self.name}.{extension}"


Block = Heading | Paragraph | Code | ReportTable | Chart
