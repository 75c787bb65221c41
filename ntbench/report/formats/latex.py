"""LaTeX with booktabs: a complete document, and single tables for a paper to `\\input`."""

import re
from collections.abc import Sequence
from itertools import batched

from ntbench.report.document import Block, Bold, Chart, Code, Heading, Paragraph, ReportTable

_ROWS_PER_PAGE = 44
_PREAMBLE = r"""\documentclass{article}
\usepackage{iftex}
\ifPDFTeX\usepackage[T1]{fontenc}\IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}\fi
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx,float}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\begin{document}"""
_ESCAPES = {character: f"\\{character}" for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    # At the start of a table row, these would be parsed as options of the preceding \\.
    "[": "{[}",
    "*": "{*}",
}
_LIGATURE_START = re.compile(r"([-,])(?=\1)")  # the first character of "--" or ",,"
_MINUS_SIGN = re.compile(r"(?<![^ ])-(?=\d+\.\d)")  # a hyphen that starts a decimal number


def render_document(document: Sequence[Block]) -> str:
    """Render a complete LaTeX document, which includes the PDF files in `figures/`."""
    return "\n\n".join([_PREAMBLE, *map(_render_block, document), "\\end{document}\n"])


def render_table(table: ReportTable, placement: str = "tbp") -> str:
    """Render `table` as one float per page of rows. A table that is wider than the text is scaled down."""
    pages = list(batched(table.rows, _ROWS_PER_PAGE))
    floats = []
    for page_index, rows in enumerate(pages):
        caption = table.caption if page_index == 0 else f"{table.caption} (Continued.)"
        footnotes = table.get_footnotes() if page_index == len(pages) - 1 else []
        lines = [
            rf"\begin{{table}}[{placement}]",
            r"\centering",
            rf"\caption{{{_render_text(caption)}}}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{table.align}}}",
            r"\toprule",
            _render_row(table.header),
            r"\midrule",
            *map(_render_row, rows),
            r"\bottomrule",
            r"\end{tabular}}",
            *(rf"\par\smallskip{{\footnotesize {_render_text(footnote)}\par}}" for footnote in footnotes),
            r"\end{table}",
        ]
        floats.append("\n".join(lines) + "\n")
    return "\n".join(floats)


def _render_block(block: Block) -> str:
    match block:
        case Heading(text, level):
            command = "sub" * (level - 1) + "section"
            return rf"\{command}*{{{_render_text(text)}}}"
        case Paragraph(text):
            return _render_text(text)
        case Code(text):
            lines = [_render_text(line).replace("'", r"\textquotesingle{}") for line in text.splitlines()]
            return "\n".join(rf"{{\ttfamily\raggedright {line}\par}}" for line in lines)
        case Chart(caption=caption):
            graphic = rf"\includegraphics[width=\linewidth]{{{block.get_path('pdf')}}}"
            return "\n".join([r"\begin{figure}[H]", graphic, rf"\caption{{{_render_text(caption)}}}", r"\end{figure}"])
        case ReportTable():
            return render_table(block, placement="H")


def _render_row(cells: list[str]) -> str:
    return " & ".join(_MINUS_SIGN.sub("$-$", _render_text(cell)) for cell in cells) + r" \\"


def _render_text(text: str) -> str:
    """Escape `text` so that LaTeX prints it literally, in bold if it is `Bold`."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    escaped = "".join(_ESCAPES.get(character, character) for character in printable)
    escaped = _LIGATURE_START.sub(r"\1{}", escaped)
    return rf"\textbf{{\boldmath {escaped}}}" if isinstance(text, Bold) else escaped
