"""GitHub Flavored Markdown, which links to the SVG files in `figures/`."""

import re
from collections.abc import Iterable, Sequence

from ntbench.report.document import Block, Bold, Chart, Code, Heading, Paragraph, ReportTable

_SPECIAL_CHARACTER = re.compile(
    r"[\\`*_\[\]<>|&#~$@]"  # markup at any position
    r"|:(?=//)|(?<=www)\."  # part of an automatic link
    r"|^[-+=](?= )|(?<=^\d)[.)](?= )"  # the start of a list
)
_MIN_FENCE_LENGTH = 3


def render_document(document: Sequence[Block]) -> str:
    """Render the blocks of `document`, separated by blank lines."""
    return "\n\n".join(map(_render_block, document)) + "\n"


def _render_block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {_render_text(text)}"
        case Paragraph(text, prominent):
            return f"> {_render_text(text)}" if prominent else _render_text(text)
        case Code(text):
            # The fence must be longer than any sequence of backticks that it encloses.
            max_backtick_count = max(map(len, re.findall("`+", text)), default=0)
            fence = "`" * max(_MIN_FENCE_LENGTH, max_backtick_count + 1)
            return f"{fence}\n{text}\n{fence}"
        case Chart(name, caption):
            return f"![{name}]({block.get_path('svg')})\n\n{_render_text(caption)}"
        case ReportTable():
            return _render_table(block)


def _render_table(table: ReportTable) -> str:
    lines = [
        _join_cells(map(_render_text, table.header)),
        _join_cells(":--" if alignment == "l" else "--:" for alignment in table.align),
        *(_join_cells(map(_render_text, row)) for row in table.rows),
    ]
    return "\n\n".join([_render_text(table.caption), "\n".join(lines), *map(_render_text, table.get_footnotes())])


def _join_cells(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _render_text(text: str) -> str:
    """Escape `text` so that it shows literally and on one line, in bold if it is `Bold`."""
    escaped = _SPECIAL_CHARACTER.sub(r"\\\g<0>", " ".join(text.split()))
    return f"**{escaped}**" if isinstance(text, Bold) else escaped
